version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, revive, rowserrcheck, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    errcheck:
      # Progress and reports go to writers whose failure shows at the final write or flush.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
