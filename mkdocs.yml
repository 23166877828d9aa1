site_name: capmetrics_lightning
site_description: Caption metrics for video and image captioning, in training and from the command line
strict: true
# So that the built site also opens from a folder, without a server.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [scripts/site_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: ["scripts/site_pages.py:Examples"]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list

nav:
  - Start: index.md
  - Score captions:
      - choosing-a-metric.md
      - metrics.md
      - command-line.md
      - files.md
      - pycocoevalcap.md
      - long-captions.md
      - dense-captioning.md
      - timed-text.md
  - Score while training:
      - callbacks.md
      - other-trainers.md
      - self-critical.md
      - rewards.md
      - clusters.md
      - checkpoints.md
  - Report results:
      - errors.md
      - analysis.md
      - consensus.md
  - Go beyond word overlap:
      - fidelity.md
      - visual-fidelity.md
      - detail.md
      - semantic-metrics.md
      - judges.md
      - visual-metrics.md
      - audiovisual.md
      - region-metrics.md
      - learned-metrics.md
  - Make a metric:
      - your-own-metric.md
      - agreement.md
  - Reference:
      - api.md
      - checked.md
      - benchmarks.md
      - architecture.md
      - CHANGELOG.md
