"""The scripts behind the manual. `python -m docs._site` writes its generated pages again."""
