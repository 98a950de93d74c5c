site_name: Talweg
theme:
  name: material
  font: false
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
hooks:
  - tools/show_output.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
nav:
  - index.md
  - Tutorials:
      - lab-tutorial.md
      - particle-tutorial.md
  - gallery.md
  - Guides:
      - everyday.md
      - uncertainties.md
      - start-values.md
      - global-fits.md
      - spectra.md
      - events.md
      - templates.md
      - toys.md
      - minimisers.md
      - command-line.md
      - files.md
      - reports.md
      - tracing.md
      - moving.md
  - Background:
      - mathematics.md
      - calibration.md
      - limits.md
      - benchmarks.md
      - architecture.md
  - api.md
