from pathlib import Path

from docs._site import classes, compatibility, gallery, introduction

if __name__ == "__main__":
    docs = Path(__file__).parents[1]
    (docs / "compatibility.md").write_text(compatibility.page(), encoding="utf-8")
    for page, update in {"transforms.md": classes.updated, "operators.md": classes.with_operators}.items():
        (docs / page).write_text(update((docs / page).read_text(encoding="utf-8")), encoding="utf-8")
    gallery.picture().save(docs / "gallery.jpg", quality=80, optimize=True)
    introduction.picture().save(docs / "introduction.jpg", quality=85, optimize=True)
