# `.venv/bin/mkdocs build` writes the manual to site/, and `.venv/bin/mkdocs serve` shows it.
site_name: tuner
site_description: Multi-label image classifiers from partial labels
strict: true

# The site loads nothing from another host. Web fonts, repo_url and Mermaid diagrams would.
theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

nav:
  - Overview: index.md
  - Tutorials:
      - tutorial-photos.md
      - tutorial-new-loss.md
  - How-to guides:
      - install.md
      - datasets.md
      - labelling.md
      - sweeps.md
      - studies.md
      - deploying.md
      - methods-of-your-own.md
      - papers.md
      - clusters.md
  - Explanation:
      - concepts.md
      - choosing.md
      - results.md
      - speed.md
      - limits.md
      - architecture.md
  - Reference:
      - reference.md
      - methods.md
      - label-files.md
      - workspace.md
      - changelog.md

exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/mkdocs_hooks.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
