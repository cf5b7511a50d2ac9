site_name: datarax-compat
site_dir: build/site
use_directory_urls: false
extra_css: [docs/_site/style.css]
hooks: [docs/_site/hooks.py]
watch: [README.md, migration_guides, examples, native, datarax_compat]

# Paths start at the repository's root. Each is a pattern, and a page goes where it first matches.
nav:
  - Home: README.md
  - Introduction:
      - docs/introduction.md
      - docs/glossary.md
  - Migration guides:
      - migration_guides/README.md
      - migration_guides/transforms.md
      - migration_guides/loaders.md
      - migration_guides/training-loop.md
      - migration_guides/mnist.md
      - migration_guides/detection.md
      - migration_guides/custom-transforms.md
      - migration_guides/distributed.md
      - migration_guides/libraries.md
      - migration_guides/dropping-down.md
      - migration_guides/*.md
  - Manual:
      - docs/loader.md
      - docs/transforms.md
      - docs/gallery.md
      - docs/datasets.md
      - docs/your-data.md
      - docs/tensor.md
      - docs/timm.md
      - docs/commands.md
      - docs/scaling.md
      - docs/jpeg.md
      - docs/differences.md
      - docs/compatibility.md
      - docs/benchmarks.md
  - Native:
      - docs/native.md
      - docs/operators.md
      - docs/composition.md
      - docs/pipelines.md
      - docs/batching.md
      - examples/tutorials/*.ipynb.md
  - API reference:
      - docs/api.md
      - datarax_compat/*.api.md
      - native/*.api.md
  - Contributing:
      - docs/architecture.md
      - docs/adding-a-transform.md
      - docs/*.md
  - CHANGELOG.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.indexes]

validation:
  nav:
    omitted_files: ignore
  links:
    anchors: warn
    unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            preload_modules: [native]
            extensions: [docs/_site/reference.py]
            filters: ["!^_"]
            merge_init_into_class: true
            inherited_members: [get_params, to_mermaid, to_native, to_svg, to_text]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            heading_level: 4
            show_bases: false
            show_source: false
            show_if_no_docstring: true
            show_root_toc_entry: false
