openapi: 3.0.3
info:
  title: rangestore
  version: "1"
  description: |
    An ordered key-value store whose ranges can be owned and followed.

    A write ends in one of three ways. 2xx: it happened. 504 `outcome_unknown`, or no
    answer: it may have happened, or may yet. Any other status: this request wrote nothing.

    Bytes in JSON are text if they are UTF-8. Otherwise the field's name gains the suffix
    `_base64`. Bytes in a URL are percent-encoded. Unknown and repeated parameters, and
    unknown fields in a body, are refused. Answers may gain fields.
servers:
  - url: /
security:
  - token: []
  - {}

paths:
  /v1/keys:
    get:
      operationId: scan
      summary: Stream the keys of a span in order, as of one LSN
      description: If the scan fails after it has begun, the connection breaks.
      parameters:
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/start"
        - $ref: "#/components/parameters/end"
        - {name: limit, in: query, description: The most items to send; 0 for all., schema: {$ref: "#/components/schemas/Number"}}
        - {name: keys_only, in: query, description: Leave the values out., schema: {type: boolean}}
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/stale"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: One item a line.
          headers:
            Rangestore-Lsn: {$ref: "#/components/headers/Rangestore-Lsn"}
          content:
            application/jsonl: {schema: {$ref: "#/components/schemas/Item"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys/{key}:
    parameters:
      - name: key
        in: path
        required: true
        description: Any bytes, percent-encoded. Slashes need no escape, and are never cleaned.
        schema: {type: string}
      - {name: If-Match, in: header, description: "Go on only if the key has one of these ETags or, with `*`, exists.", schema: {type: string}}
      - {name: If-None-Match, in: header, description: "Go on only if the key has none of these ETags or, with `*`, is absent.", schema: {type: string}}
    get:
      operationId: get
      summary: Read a key
      parameters:
        - {name: raw, in: query, description: Answer with the value's bytes alone., schema: {type: boolean}}
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/stale"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: The item or, with `raw`, its value.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
            Rangestore-Lsn: {$ref: "#/components/headers/Rangestore-Lsn"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Item"}}
            application/octet-stream: {schema: {type: string, format: binary}}
        "304": {description: The key matches If-None-Match.}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: put
      summary: Store the body under a key
      parameters:
        - $ref: "#/components/parameters/fence"
        - {name: session, in: query, description: Delete the key when this session ends., schema: {$ref: "#/components/schemas/Number"}}
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        description: The value, up to 2 MiB, whatever its Content-Type.
        content:
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200": {$ref: "#/components/responses/Stored"}
        "201": {$ref: "#/components/responses/Stored"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: delete
      summary: Delete a key
      parameters:
        - $ref: "#/components/parameters/fence"
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: The key is absent now.
          content:
            application/json:
              schema:
                type: object
                required: [lsn, deleted]
                properties:
                  lsn: {$ref: "#/components/schemas/Number"}
                  deleted: {type: integer, description: "1, or 0 if it was absent before."}
        default: {$ref: "#/components/responses/Error"}

  /v1/txn:
    post:
      operationId: txn
      summary: Run a transaction
      description: A compare that fails is no error; `succeeded` says which branch ran.
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Txn"}}
      responses:
        "200":
          description: One branch ran.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Result"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/watch:
    get:
      operationId: watch
      summary: Follow a span as server-sent events
      description: |
        Without `from` or `image` it begins now, with a mark. An event named `failure`,
        whose data is an Error, says why the stream ends.
      parameters:
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/start"
        - $ref: "#/components/parameters/end"
        - {name: from, in: query, description: Begin with the changes at this LSN., schema: {$ref: "#/components/schemas/Number"}}
        - {name: image, in: query, description: Begin with the keys as they are now., schema: {type: boolean}}
        - {name: previous, in: query, description: Send with each change what it replaced., schema: {type: boolean}}
        - {name: leases, in: query, description: Also send changes of a range's holder or guard., schema: {type: boolean}}
        - {name: Last-Event-ID, in: header, description: "Resume after the event with this id, on any member. Overrides `from` and `image`.", schema: {type: string}}
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: The data of each event is a whole transaction, a reset, part of an image, or a mark.
          content:
            text/event-stream:
              schema: {type: array, items: {$ref: "#/components/schemas/Change"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/ranges:
    get:
      operationId: listRanges
      summary: List the ranges that overlap a span, in key order
      description: A long list is read in pages, each at its own LSN.
      parameters:
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/start"
        - $ref: "#/components/parameters/end"
        - $ref: "#/components/parameters/stale"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: One range a line.
          content:
            application/jsonl: {schema: {$ref: "#/components/schemas/Range"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/ranges/split:
    post:
      operationId: split
      summary: Put a boundary at a key, or at both ends of a span
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Target"}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/ranges/merge:
    post:
      operationId: merge
      summary: Remove the boundary at a key
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Key"}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/ranges/guard:
    post:
      operationId: guard
      summary: Make a span refuse writes without a fence, even while nobody leases it
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Span"}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/ranges/unguard:
    post:
      operationId: unguard
      summary: Lift the guard of a span
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Span"}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/ranges/revoke:
    post:
      operationId: revoke
      summary: End every lease that overlaps a span
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Span"}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sessions:
    get:
      operationId: listSessions
      summary: List the token's sessions
      parameters:
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: One session a line.
          content:
            application/jsonl: {schema: {$ref: "#/components/schemas/Session"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: openSession
      summary: Open a session
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/NewSession"}}
      responses:
        "201": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sessions/{session}:
    parameters:
      - $ref: "#/components/parameters/sessionInPath"
    get:
      operationId: getSession
      summary: Describe a session
      parameters:
        - $ref: "#/components/parameters/timeout"
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: endSession
      summary: End a session, with its leases and keys
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sessions/{session}/renew:
    parameters:
      - $ref: "#/components/parameters/sessionInPath"
    post:
      operationId: renewSession
      summary: Restart a session's TTL
      parameters:
        - $ref: "#/components/parameters/timeout"
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}

  /v1/leases:
    post:
      operationId: acquire
      summary: Make a span one range, and lease it to a session
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Claim"}}
      responses:
        "201": {$ref: "#/components/responses/Lease"}
        default: {$ref: "#/components/responses/Error"}

  /v1/leases/{fence}:
    parameters:
      - $ref: "#/components/parameters/fenceInPath"
    delete:
      operationId: release
      summary: Give a lease up
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/leases/{fence}/renew:
    parameters:
      - $ref: "#/components/parameters/fenceInPath"
    post:
      operationId: renewLease
      summary: Renew the session that holds a lease, if it still does
      parameters:
        - $ref: "#/components/parameters/timeout"
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}

  /v1/leases/{fence}/transfer:
    parameters:
      - $ref: "#/components/parameters/fenceInPath"
    post:
      operationId: transfer
      summary: Pass a lease to another session
      parameters:
        - $ref: "#/components/parameters/Idempotency-Key"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Holder"}}
      responses:
        "201": {$ref: "#/components/responses/Lease"}
        default: {$ref: "#/components/responses/Error"}

  /v1/status:
    get:
      operationId: status
      summary: Describe the cluster, with or without a quorum
      parameters:
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: This member's view.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed if the store has a secret.}

  parameters:
    prefix: {name: prefix, in: query, description: The keys that begin with these bytes. Not with `start` or `end`., schema: {type: string}}
    start: {name: start, in: query, description: The first key of the span., schema: {type: string}}
    end: {name: end, in: query, description: The key after the span; empty for none., schema: {type: string}}
    at: {name: at, in: query, description: Read as of this past LSN., schema: {$ref: "#/components/schemas/Number"}}
    stale: {name: stale, in: query, description: Read this member's copy. It needs no quorum., schema: {type: boolean}}
    fence: {name: fence, in: query, description: The fence of the lease on the key's range., schema: {type: string, example: 3.1.2}}
    fenceInPath: {name: fence, in: path, required: true, schema: {type: string, example: 3.1.2}}
    sessionInPath: {name: session, in: path, required: true, schema: {$ref: "#/components/schemas/Number"}}
    timeout:
      name: timeout
      in: query
      description: How long to wait for the store, up to 1m. For a stream, how long to wait for its beginning.
      schema: {type: string, default: 10s}
    Idempotency-Key:
      name: Idempotency-Key
      in: header
      description: |
        For ten minutes, on any member, the same request with the same key and token has one
        effect and gets the first answer, with the header `Idempotent-Replayed: true`.
      schema: {type: string, minLength: 1, maxLength: 256}

  headers:
    ETag: {description: The key's mod_lsn in double quotes., schema: {type: string}}
    Rangestore-Lsn: {description: The LSN that was read., schema: {$ref: "#/components/schemas/Number"}}

  responses:
    Done:
      description: It happened.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Done"}}
    Stored:
      description: The value is stored. The status is 201 if the key was absent.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Done"}}
    Session:
      description: The session.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Session"}}
    Lease:
      description: The new lease.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Fence"}}
    Error:
      description: Any failure.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}

  schemas:
    Number: {type: integer, format: int64, minimum: 0}
    Base64: {type: string, format: byte}
    Error:
      type: object
      required: [code, error]
      properties:
        code:
          type: string
          enum: [invalid, future_lsn, unauthenticated, denied, cross_origin, not_found, no_route, method_not_allowed,
            fenced, leased, wrong_store, session_ended, trimmed, precondition_failed, limit, idempotency_key_reused,
            overloaded, damaged, internal, version, unavailable, outcome_unknown, no_space]
        error: {type: string, description: For people; the wording may change.}
    Done:
      type: object
      required: [lsn]
      properties:
        lsn: {$ref: "#/components/schemas/Number"}
    Key:
      type: object
      properties:
        key: {type: string}
        key_base64: {$ref: "#/components/schemas/Base64"}
    Span:
      type: object
      description: A prefix, or both a start and an end. An empty end is open.
      properties:
        prefix: {type: string}
        prefix_base64: {$ref: "#/components/schemas/Base64"}
        start: {type: string}
        start_base64: {$ref: "#/components/schemas/Base64"}
        end: {type: string}
        end_base64: {$ref: "#/components/schemas/Base64"}
    Target:
      description: Either a key or a span.
      allOf: [{$ref: "#/components/schemas/Key"}, {$ref: "#/components/schemas/Span"}]
    Item:
      type: object
      properties:
        key: {type: string}
        key_base64: {$ref: "#/components/schemas/Base64"}
        value: {type: string}
        value_base64: {$ref: "#/components/schemas/Base64"}
        create_lsn: {$ref: "#/components/schemas/Number"}
        mod_lsn: {$ref: "#/components/schemas/Number"}
        version: {$ref: "#/components/schemas/Number"}
        session: {$ref: "#/components/schemas/Number"}
    Branches:
      type: object
      properties:
        if: {type: array, items: {$ref: "#/components/schemas/Compare"}}
        then: {type: array, items: {$ref: "#/components/schemas/Op"}}
        else: {type: array, items: {$ref: "#/components/schemas/Op"}}
    Txn:
      allOf:
        - $ref: "#/components/schemas/Branches"
        - type: object
          properties:
            fences: {type: array, items: {type: string, example: 3.1.2}}
    Compare:
      description: Compares exactly one field of a key, or of every key of a span. The numbers of an absent key are 0.
      allOf:
        - $ref: "#/components/schemas/Target"
        - type: object
          properties:
            is: {type: string, enum: ["=", "!=", "<", ">"], default: "="}
            value: {type: string}
            value_base64: {$ref: "#/components/schemas/Base64"}
            version: {$ref: "#/components/schemas/Number"}
            create_lsn: {$ref: "#/components/schemas/Number"}
            mod_lsn: {$ref: "#/components/schemas/Number"}
            session: {$ref: "#/components/schemas/Number"}
    Op:
      description: |
        get: key, keys_only. scan: a span, limit, keys_only. put: key, value, session, previous.
        delete: a key or a span, previous. add: key, delta. txn: if, then, else.
      allOf:
        - $ref: "#/components/schemas/Target"
        - $ref: "#/components/schemas/Branches"
        - type: object
          required: [op]
          properties:
            op: {type: string, enum: [get, scan, put, delete, add, txn]}
            value: {type: string}
            value_base64: {$ref: "#/components/schemas/Base64"}
            delta: {type: integer, format: int64}
            session: {$ref: "#/components/schemas/Number"}
            limit: {$ref: "#/components/schemas/Number"}
            keys_only: {type: boolean}
            previous: {type: boolean}
    Result:
      type: object
      required: [lsn, succeeded, results]
      properties:
        lsn: {$ref: "#/components/schemas/Number"}
        succeeded: {type: boolean}
        results: {type: array, items: {$ref: "#/components/schemas/OpResult"}}
    OpResult:
      type: object
      required: [op]
      properties:
        op: {type: string, enum: [get, scan, put, delete, add, txn]}
        items: {type: array, items: {$ref: "#/components/schemas/Item"}}
        more: {type: boolean, description: A scan stopped at its limit.}
        deleted: {$ref: "#/components/schemas/Number"}
        succeeded: {type: boolean}
        results: {type: array, items: {$ref: "#/components/schemas/OpResult"}}
    Bounds:
      type: object
      description: An empty end is open.
      properties:
        start: {type: string}
        start_base64: {$ref: "#/components/schemas/Base64"}
        end: {type: string}
        end_base64: {$ref: "#/components/schemas/Base64"}
    Change:
      description: |
        put and delete: a key was written. reset: forget the keys within the bounds.
        image: a key that they hold. mark: you hold everything as of lsn. lease: a range's holder and guard.
      allOf:
        - $ref: "#/components/schemas/Item"
        - $ref: "#/components/schemas/Bounds"
        - type: object
          required: [lsn, op]
          properties:
            lsn: {$ref: "#/components/schemas/Number"}
            op: {type: string, enum: [put, delete, reset, image, mark, lease]}
            range_id: {$ref: "#/components/schemas/Number"}
            previous: {$ref: "#/components/schemas/Item"}
            previous_value_omitted: {type: boolean}
            holder: {type: string}
            guarded: {type: boolean}
    Range:
      allOf:
        - $ref: "#/components/schemas/Bounds"
        - type: object
          required: [range_id, holder, guarded, position, horizon, keys, bytes, history_bytes]
          properties:
            range_id: {$ref: "#/components/schemas/Number"}
            holder: {type: string, description: Empty if the range is not leased.}
            session: {$ref: "#/components/schemas/Number"}
            fence: {type: string}
            guarded: {type: boolean}
            position:
              type: object
              properties:
                range_id: {$ref: "#/components/schemas/Number"}
                applied_lsn: {$ref: "#/components/schemas/Number"}
                accepted_term: {$ref: "#/components/schemas/Number"}
                accepted_epoch: {$ref: "#/components/schemas/Number"}
            horizon: {$ref: "#/components/schemas/Number"}
            keys: {type: integer, format: int64}
            bytes: {type: integer, format: int64}
            estimated: {type: boolean}
            history_bytes: {type: integer, format: int64}
    NewSession:
      type: object
      required: [ttl_ms]
      properties:
        name: {type: string}
        metadata: {type: string}
        metadata_base64: {$ref: "#/components/schemas/Base64"}
        ttl_ms: {type: integer, format: int64, minimum: 1000}
    Holder:
      type: object
      required: [session]
      properties:
        session: {$ref: "#/components/schemas/Number"}
    Session:
      allOf:
        - $ref: "#/components/schemas/Holder"
        - $ref: "#/components/schemas/NewSession"
        - type: object
          required: [keys, leases]
          properties:
            keys: {$ref: "#/components/schemas/Number"}
            leases: {$ref: "#/components/schemas/Number"}
    Claim:
      allOf: [{$ref: "#/components/schemas/Holder"}, {$ref: "#/components/schemas/Span"}]
    Fence:
      type: object
      required: [fence, range_id, term, epoch]
      properties:
        fence: {type: string, example: 3.1.2}
        range_id: {$ref: "#/components/schemas/Number"}
        term: {$ref: "#/components/schemas/Number"}
        epoch: {$ref: "#/components/schemas/Number"}
    Status:
      type: object
      required: [store_id, timeline, lsn, term, leader, members]
      properties:
        store_id: {type: string}
        timeline: {$ref: "#/components/schemas/Number"}
        lsn: {$ref: "#/components/schemas/Number"}
        term: {$ref: "#/components/schemas/Number"}
        leader: {type: string, description: A member's name; empty if there is none.}
        best_survivor: {type: string, description: "Without a quorum, the member to recover from."}
        best_survivor_id: {type: string}
        members:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              name: {type: string}
              role: {type: string, enum: [leader, voter, learner]}
              peer_addr: {type: string}
              client_addr: {type: string}
              healthy: {type: boolean}
              problem: {type: string}
              lsn: {$ref: "#/components/schemas/Number"}
              log_term: {$ref: "#/components/schemas/Number"}
              log_index: {$ref: "#/components/schemas/Number"}
