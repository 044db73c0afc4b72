site_name: Reticent
site_description: Publish statistics about people with differential privacy.
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  # Fonts would be loaded from another host.
  font: false
  favicon: images/icon.svg
  icon:
    logo: material/chart-bell-curve
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
extra_css: [site.css]
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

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

plugins:
  - search:
      # Split at dots and brackets too, so that "with_keys" finds "query.with_keys(...)".
      separator: '[\s\-,:=\[\]()"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            group_by_category: false
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Getting started:
      - start/tutorial.md
      - start/wizard.md
      - start/command-line.md
      - start/r.md
      - start/session-tutorial.md
      - differences.md
  - Recipes:
      - recipes/staff-survey.md
      - recipes/weighted-survey.md
      - recipes/daily-pipeline.md
      - recipes/service.md
      - recipes/choosing.md
      - recipes/incidents.md
  - Concepts:
      - Privacy:
          - concepts/guarantee.md
          - concepts/differencing.md
          - concepts/people.md
          - concepts/within.md
          - concepts/auditing.md
      - Budgets:
          - concepts/ledger.md
          - concepts/reuse.md
          - concepts/periods.md
      - Statistics:
          - concepts/tables.md
          - concepts/weights.md
          - concepts/results.md
          - concepts/preview.md
          - concepts/synthetic.md
          - concepts/models.md
      - Analysts:
          - concepts/service.md
          - concepts/threats.md
      - How it works:
          - concepts/methods.md
          - concepts/quantiles.md
          - concepts/noise.md
          - concepts/framework.md
          - concepts/proofs.md
  - Reference:
      - Queries:
          - reference/context.md
          - reference/expressions.md
          - reference/sql.md
          - reference/sql-expressions.md
          - reference/session.md
          - reference/transformations.md
      - In and out:
          - reference/data.md
          - reference/sources.md
          - reference/engines.md
          - reference/sql-port.md
          - reference/charts.md
      - Python API:
          - api/index.md
          - api/context.md
          - api/queries.md
          - api/releases.md
          - api/budgets.md
          - api/session.md
          - api/models.md
          - api/framework.md
          - api/constructors.md
          - api/testing.md
  - Project:
      - comparison.md
      - benchmarks.md
      - development.md
