from pathlib import Path

from docs._site import classes, compatibility, gallery

if __name__ == "__main__":
    docs = Path(__file__).parents[1]
    (docs / "compatibility.md").write_text(compatibility.page(), encoding="utf-8")
    transforms = docs / "transforms.md"
    transforms.write_text(classes.updated(transforms.read_text(encoding="utf-8")), encoding="utf-8")
    gallery.picture().save(docs / "gallery.jpg", quality=80, optimize=True)
