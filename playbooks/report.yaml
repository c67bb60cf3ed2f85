version: 1
id: report
description: Writes an issue file, and leaves the job alone.
steps:
  - write_issue
