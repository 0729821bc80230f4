version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, rowserrcheck, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      # The layout of docs/development.md. A name is a prefix unless it ends in $.
      rules:
        tuning:
          files: ["${base-path}/cmd/tune/internal/**", "!**/internal/tuning/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd/tune/internal/tuning, desc: &family "what two families of commands need lies beside them"}
        writing:
          files: ["${base-path}/cmd/tune/internal/**", "!**/internal/writing/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd/tune/internal/writing, desc: *family}
        inspecting:
          files: ["${base-path}/cmd/tune/internal/**", "!**/internal/inspecting/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd/tune/internal/inspecting, desc: *family}
        tuner:
          files: ["${base-path}/tuner/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd, desc: "imports point down the layout"}
        race:
          files: ["${base-path}/tuner/internal/race/**", "!$test"]
          deny:
            - {pkg: lbtune/, desc: "the race sees only numbers"}
        trial:
          files: ["${base-path}/tuner/internal/trial/**", "!$test"]
          list-mode: strict
          allow: [$gostd, lbtune/tuner/internal/race]
        plan:
          files: ["${base-path}/tuner/internal/plan/**", "!$test"]
          deny:
            - {pkg: lbtune/compile, desc: &plan "the plan sees plain values, so the machine's load cannot change it"}
            - {pkg: lbtune/measure, desc: *plan}
        compile:
          files: ["${base-path}/compile/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd, desc: &compile "compile knows nothing of the tuner, measure or results"}
            - {pkg: lbtune/tuner, desc: *compile}
            - {pkg: lbtune/measure, desc: *compile}
            - {pkg: lbtune/results, desc: *compile}
        measure:
          files: ["${base-path}/measure/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd, desc: &measure "measure knows nothing of the tuner, compile or results"}
            - {pkg: lbtune/tuner, desc: *measure}
            - {pkg: lbtune/compile, desc: *measure}
            - {pkg: lbtune/results, desc: *measure}
        records:
          files: ["${base-path}/configs/**", "${base-path}/results/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd, desc: &records "job files and records know nothing of what uses them"}
            - {pkg: lbtune/tuner, desc: *records}
            - {pkg: lbtune/compile, desc: *records}
            - {pkg: lbtune/measure, desc: *records}
        leaves:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - {pkg: lbtune/cmd, desc: &leaves "the packages in internal import only gpu and each other"}
            - {pkg: lbtune/tuner, desc: *leaves}
            - {pkg: lbtune/compile, desc: *leaves}
            - {pkg: lbtune/measure, desc: *leaves}
            - {pkg: lbtune/configs, desc: *leaves}
            - {pkg: lbtune/results, desc: *leaves}
        gpu:
          files: ["${base-path}/gpu/**", "!$test"]
          deny:
            - {pkg: lbtune/, desc: &gpu "gpu is the vocabulary, and does no I/O"}
            - {pkg: os, desc: *gpu}
            - {pkg: net, desc: *gpu}
            - {pkg: syscall, desc: *gpu}
        testenv:
          files: ["$all", "!**/injecttest/**", "!$test"]
          deny:
            - {pkg: lbtune/internal/testenv, desc: "only tests use testenv"}
    errcheck:
      # Progress and reports go to writers whose failure shows at the final write or flush.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
