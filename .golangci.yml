version: "2"

run:
  relative-path-mode: cfg
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, revive, unparam]
  exclusions:
    generated: strict
  settings:
    # A package imports only from the lines above its own:
    #
    #   kv, kv/kvpb, internal, rangefollow, rangefollow/replica, fsm, membership,
    #   store/client, store (with store/internal), store/owner, store/pipeline,
    #   store/server, store/etcdapi, store/storetest, cmd, integration
    #
    # Each rule denies what lies below one line. A test may import from below,
    # to run its package against a real cluster, but not from cmd or integration.
    depguard:
      rules:
        kv:
          files: ["${base-path}/kv/*.go", "!$test"]
          allow: [$gostd]
        kvpb:
          list-mode: lax
          files: ["${base-path}/kv/kvpb/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/internal
            - pkg: github.com/rangestore/rangestore/rangefollow
            - pkg: github.com/rangestore/rangestore/fsm
            - pkg: github.com/rangestore/rangestore/membership
            - pkg: github.com/rangestore/rangestore/store
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/rangefollow
            - pkg: github.com/rangestore/rangestore/fsm
            - pkg: github.com/rangestore/rangestore/membership
            - pkg: github.com/rangestore/rangestore/store
        rangefollow:
          list-mode: lax
          files: ["${base-path}/rangefollow/*.go", "${base-path}/rangefollow/internal/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/rangefollow/replica
            - pkg: github.com/rangestore/rangestore/fsm
            - pkg: github.com/rangestore/rangestore/membership
            - pkg: github.com/rangestore/rangestore/store
            - {pkg: github.com/cockroachdb/pebble, desc: this package links neither Raft nor Pebble}
            - {pkg: github.com/rangestore/rangestore/internal/pebbledb, desc: this package links neither Raft nor Pebble}
        replica:
          list-mode: lax
          files: ["${base-path}/rangefollow/replica/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/fsm
            - pkg: github.com/rangestore/rangestore/membership
            - pkg: github.com/rangestore/rangestore/store
        fsm:
          list-mode: lax
          files: ["${base-path}/fsm/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/membership
            - pkg: github.com/rangestore/rangestore/store
        membership:
          list-mode: lax
          files: ["${base-path}/membership/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/store
        client:
          list-mode: lax
          files: ["${base-path}/store/client/**", "!$test"]
          allow: [github.com/rangestore/rangestore/store/client]
          deny:
            - pkg: github.com/rangestore/rangestore/store
            - {pkg: github.com/cockroachdb/pebble, desc: this package links neither Raft nor Pebble}
            - {pkg: github.com/hashicorp/raft, desc: this package links neither Raft nor Pebble}
            - {pkg: github.com/rangestore/rangestore/internal/pebbledb, desc: this package links neither Raft nor Pebble}
            - {pkg: github.com/rangestore/rangestore/rangefollow/replica, desc: this package links neither Raft nor Pebble}
            - {pkg: github.com/rangestore/rangestore/fsm, desc: this package links neither Raft nor Pebble}
            - {pkg: github.com/rangestore/rangestore/membership, desc: this package links neither Raft nor Pebble}
        store:
          list-mode: lax
          files: ["${base-path}/store/*.go", "${base-path}/store/internal/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/store/owner
            - pkg: github.com/rangestore/rangestore/store/pipeline
            - pkg: github.com/rangestore/rangestore/store/server
            - pkg: github.com/rangestore/rangestore/store/etcdapi
            - pkg: github.com/rangestore/rangestore/store/storetest
        owner:
          list-mode: lax
          files: ["${base-path}/store/owner/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/store/pipeline
            - pkg: github.com/rangestore/rangestore/store/server
            - pkg: github.com/rangestore/rangestore/store/etcdapi
            - pkg: github.com/rangestore/rangestore/store/storetest
        pipeline:
          list-mode: lax
          files: ["${base-path}/store/pipeline/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/store/server
            - pkg: github.com/rangestore/rangestore/store/etcdapi
            - pkg: github.com/rangestore/rangestore/store/storetest
        server:
          list-mode: lax
          files: ["${base-path}/store/server/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/store/etcdapi
            - pkg: github.com/rangestore/rangestore/store/storetest
        etcdapi:
          list-mode: lax
          files: ["${base-path}/store/etcdapi/**", "!$test"]
          deny:
            - pkg: github.com/rangestore/rangestore/store/storetest
        programs:
          list-mode: lax
          files: [$all, "!${base-path}/cmd/**", "!${base-path}/integration/**"]
          deny:
            - pkg: github.com/rangestore/rangestore/cmd
            - pkg: github.com/rangestore/rangestore/integration
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**"]
          deny:
            - pkg: github.com/rangestore/rangestore/integration
