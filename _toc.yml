format: jb-book
root: notebooks/index
parts:
  - caption: Before you begin
    chapters:
      - file: notebooks/start
  - caption: The first post, reproduced
    numbered: 1
    chapters:
      - file: notebooks/cost-ratio
      - file: notebooks/short-sessions
      - file: notebooks/gaps
      - file: notebooks/miss-rate
      - file: notebooks/renewal
      - file: notebooks/fitting
      - file: notebooks/conclusion
      - file: notebooks/appendix
  - caption: The second post, reproduced
    numbered: 1
    chapters:
      - file: notebooks/bill
      - file: notebooks/causes
      - file: notebooks/prefix
      - file: notebooks/before-after
  - caption: Past the posts, what to do
    numbered: 1
    chapters:
      - file: notebooks/rule-of-thumb
      - file: notebooks/advice
      - file: notebooks/shared-prompt
      - file: notebooks/keep-warm
      - file: notebooks/compaction
  - caption: Past the posts, the evidence
    numbered: 1
    chapters:
      - file: notebooks/ensemble
      - file: notebooks/replay
      - file: notebooks/assumptions
      - file: notebooks/explore
  - caption: Cite
    chapters:
      - file: book/figures
      - file: book/references
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/your-data
      - file: book/manual/bodies
      - file: book/manual/commands
      - file: book/manual/api
      - file: book/manual/fitting
      - file: book/manual/formats
      - file: book/manual/tables
      - file: book/manual/archive
      - file: book/manual/methods
      - file: book/manual/performance
      - file: book/manual/adding-a-source
