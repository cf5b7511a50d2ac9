"""The folders that tools leave among a dataset's images, on a disk or in an archive."""

# A list, not "every hidden name", because a class may be called ".22 rifle".
_FOLDERS = frozenset(
    {
        "$RECYCLE.BIN",
        ".AppleDouble",
        ".Spotlight-V100",
        ".TemporaryItems",
        ".Trash",
        ".Trashes",
        ".cache",
        ".dvc",
        ".fseventsd",
        ".git",
        ".hg",
        ".huggingface",
        ".idea",
        ".ipynb_checkpoints",
        ".svn",
        ".thumbnails",
        ".vscode",
        "@eaDir",
        "System Volume Information",
        "__MACOSX",
        "__pycache__",
        "lost+found",
    }
)


def is_junk_folder(name: str) -> bool:
    """Whether a folder of this name is some tool's, such as `.git` or `__MACOSX`, and so holds no samples."""
    return name in _FOLDERS or name.startswith(".Trash-")
