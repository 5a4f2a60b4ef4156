version: "2"
run:
  timeout: 20m
  allow-serial-runners: true
  build-tags: [simulation]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # A failed write to the terminal leaves nowhere to report it.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005 forbids errors that are sentences or start with a kind's name; ours are read by users.
      checks: [all, -ST1005, -QF1008]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/jobferry/jobferry]
