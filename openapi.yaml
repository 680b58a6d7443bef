openapi: 3.0.3
info:
  title: rackd
  version: "1"
  description: |
    rackd manages the node capacity of Convox-style Racks on EKS.

    - Send `Authorization: Bearer TOKEN`. Each operation's `x-role` is the least role that may call it. An auditor
      and an operator each include a viewer, and an admin includes all.
      A rack outside the token's patterns is a 404, and is absent from every list.
    - A body is JSON whatever its `Content-Type`, and 1 MiB at most, with at most 1,000 entries in a list or an
      object. Unknown and repeated fields are errors. An empty body is `{}`.
    - For a viewer, each `userData` reads `(hidden from viewers)`. A value that holds that text gets 422.
    - Every error is an RFC 9457 problem document with a stable `code`.
    - A list is `{"items": [...], "next_cursor": "..."}`. Only an empty cursor marks the last page: a large one ends early.
    - A time in a query is RFC 3339, or a date in UTC: its first instant for `since`, its last for `until` and `at`.
    - Every response has an `X-Request-Id`, which is also in the server's log. A request may bring its own.
servers:
  - url: /
security:
  - bearer: []
tags:
  - {name: catalogue, description: The parameters that exist.}
  - {name: racks, description: The clusters that rackd manages.}
  - {name: changes, description: "A rack's values, and the ways to change them."}
  - {name: applies, description: Accepted changes and their progress.}
  - {name: control, description: "Proposals that wait for approval or for their time, and freezes."}
  - {name: rollouts, description: "One change of many racks, in stages."}
  - {name: events, description: "What happens in the fleet, and the webhooks that hear of it."}
  - {name: views, description: "What a cluster looks like, and what Karpenter will do with it."}
  - {name: history, description: "Who changed what, when and why."}
  - {name: access, description: "Tokens, sessions and the audit log."}
  - {name: server, description: Probes and this document.}

paths:
  /healthz:
    get:
      operationId: getHealth
      tags: [server]
      summary: Check whether the process is up
      security: []
      responses:
        "200":
          description: The process is up.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Health"}
        default: {$ref: "#/components/responses/Refusal"}

  /readyz:
    get:
      operationId: getReadiness
      tags: [server]
      summary: Check whether the server can take requests
      description: |
        Ready while the database answers and accepts writes and, on a replica with workers, the check for abandoned
        applies completes. Otherwise 503, as also once the server is shutting down.
      security: []
      responses:
        "200":
          description: The server is ready.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Health"}
        default: {$ref: "#/components/responses/Refusal"}

  /openapi.yaml:
    get:
      operationId: getSpec
      tags: [server]
      summary: Read this document
      security: []
      responses:
        "200":
          description: The OpenAPI document of this server.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/whoami:
    get:
      operationId: getIdentity
      tags: [access]
      summary: Describe the caller
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      responses:
        "200":
          description: Who the server takes the caller for.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Identity"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/params:
    get:
      operationId: listCatalogue
      tags: [catalogue]
      summary: List the parameters that exist
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The parameters, by name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ParamInfoList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/params/{param}:
    parameters:
      - $ref: "#/components/parameters/ParamName"
    get:
      operationId: getParamInfo
      tags: [catalogue]
      summary: Describe one parameter
      description: An unknown name is a 404 that gives the nearest known one.
      x-role: viewer
      responses:
        "200":
          description: The parameter.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ParamInfo"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/params/{param}/racks:
    parameters:
      - $ref: "#/components/parameters/ParamName"
    get:
      operationId: listFleetValues
      tags: [history]
      summary: List one parameter's value across the fleet
      description: With neither `value` nor `default`, every rack is listed.
      x-role: viewer
      parameters:
        - name: value
          in: query
          description: Only racks on which this value is in force, whether it is stored or is the default.
          schema: {type: string}
          x-go-type-skip-optional-pointer: false
        - name: default
          in: query
          description: If true, only racks on which the parameter is unset.
          schema: {type: boolean}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The racks, by name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FleetValueList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks:
    get:
      operationId: listRacks
      tags: [racks]
      summary: List racks
      x-role: viewer
      parameters:
        - name: search
          in: query
          description: Only racks whose name contains this text, in any letter case.
          schema: {type: string}
        - name: selector
          in: query
          description: Only racks whose labels match this, such as `env=prod,tier!=edge`.
          schema: {type: string}
        - name: status
          in: query
          description: Only racks with this status.
          schema: {$ref: "#/components/schemas/RackStatus"}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The racks, by name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RackList"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: registerRack
      tags: [racks]
      summary: Adopt a cluster as a rack
      description: |
        Reads the cluster and writes nothing to it. What it shows is stored wherever that differs from
        the default and `params` is silent. Where `params` differs from the cluster, the reply lists
        the drift, and a reconcile applies it.

        A cluster with no system groups needs `subnets` and `node_role_arn`, and its first reconcile creates them.

        409 if the name or the cluster is taken; 422 if the system groups are incomplete or disagree.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RegisterRequest"}
      responses:
        "201":
          description: The new rack.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rack"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: getRack
      tags: [racks]
      summary: Read a rack
      x-role: viewer
      responses:
        "200":
          description: The rack.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rack"}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: updateRack
      tags: [racks]
      summary: Change a rack's owner, and how rackd reaches and guards it
      description: |
        A change of role, subnets or node role gets 409 while the rack has applies that have not ended. Loosening the policy, and
        relabelling the rack in a freeze or out of one, get 422 without a `reason`.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/UpdateRackRequest"}
      responses:
        "200":
          description: The rack as changed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rack"}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteRack
      tags: [racks]
      summary: Forget a rack
      description: |
        Its history stays, its open proposals are withdrawn, and the cloud is left alone. 409 while it has applies that have
        not ended. 422 without a `reason` if it has a policy, or a freeze selects it.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/DeleteReason"
        - $ref: "#/components/parameters/OnBehalfOf"
      responses:
        "204":
          description: The rack is forgotten.
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/params:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: getParams
      tags: [changes]
      summary: Read a rack's values, now or in the past
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/Group"
        - name: view
          in: query
          description: "`stored`, the default, gives only what someone set. `effective` adds the defaults."
          schema: {$ref: "#/components/schemas/View"}
        - name: at
          in: query
          description: Read the values as they stood at this time. Not with `revision`.
          schema: {type: string}
        - name: revision
          in: query
          description: Read the values as they stood at this revision.
          schema: {type: integer, format: int64, minimum: 0}
          x-go-type-skip-optional-pointer: false
      responses:
        "200":
          description: The values.
          headers:
            ETag:
              description: For `If-Match`. It changes with the values and with the queue. A read of the past has none.
              schema: {type: string}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RackParams"}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: setParams
      tags: [changes]
      summary: Set and unset parameters
      description: |
        The change is durable once accepted. It starts at once on an idle rack, and otherwise queues.

        422 lists every invalid value; 409 `confirmation_required` lists the risks; 412 if `If-Match`
        is stale; 429 if 20 applies are already queued. Like every change, it gets 409 `frozen` in a freeze and,
        if the rack's policy asks for them, 422 without a reason and 409 `approval_required` unless it is a proposal.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SetParamsRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/plan:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: planChange
      tags: [changes]
      summary: Preview a change against the live cluster
      description: |
        Changes nothing. Invalid values get the 422 that the change itself would get. On a busy rack, the plan
        starts from what the running and queued applies will leave.
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/Intent"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PlanRequest"}
      responses:
        "200":
          description: What the change would do.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Plan"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/version:
    parameters:
      - $ref: "#/components/parameters/RackName"
    put:
      operationId: setVersion
      tags: [changes]
      summary: Change a rack's version
      description: Moves the node group limits and the allowed parameters to that version's. It installs no Convox software.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SetVersionRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/revert:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: revertRack
      tags: [changes]
      summary: Go back to the values of a revision
      description: |
        An ordinary apply with every guard. What was unset then is unset again. One-way and fixed
        parameters, those that were unmanaged then, and the version are skipped, with a NOTICE.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RevertRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/reconcile:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: reconcileRack
      tags: [changes]
      summary: Make the cluster match the stored values
      description: |
        Plans against the live cluster before it answers. Needs `confirm` or `risk_digest` where it would replace nodes
        or overwrite a hand edit. Its success clears `needs_attention`.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReconcileRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/import:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: importRack
      tags: [changes]
      summary: Make the stored values match the cluster
      description: |
        Reads the cluster into the values before it answers, keeps the values that a cluster cannot show, and writes
        nothing to the cluster. It takes over each unmanaged parameter that it can read. It does not queue: 409 while
        the rack has applies that have not ended.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ImportRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/export:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: exportRack
      tags: [changes]
      summary: Write the command that gives Convox the rack's values
      description: A viewer gets 403 if the values have user data.
      x-role: viewer
      parameters:
        - name: format
          in: query
          description: "`convox`, which is the default and the only one."
          schema: {type: string}
      responses:
        "200":
          description: The command, and what it leaves out.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Export"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/trim:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: trimRack
      tags: [changes]
      summary: Remove the nodes that groups run above their minimum
      description: |
        Takes each group that no autoscaler manages down to the larger of its stored and live minimums. Each node is
        drained before its instance is terminated. Plans against the live cluster before it answers: 409 `blocked` if
        the pods would not fit on the nodes that remain.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TrimRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/roll:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: rollRack
      tags: [changes]
      summary: Move node groups to a newer image release or Kubernetes version
      description: |
        EKS replaces the nodes, one group at a time, and can neither cancel nor undo that. So a roll needs `confirm` or
        `risk_digest`. Plans against the live cluster before it answers.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RollRequest"}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/diff:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: getDiff
      tags: [history]
      summary: Compare two revisions or two racks
      description: The old side is this rack at `from`. The new side is `other`, or else this rack, at `to`. Give `from`, `other` or both.
      x-role: viewer
      parameters:
        - name: from
          in: query
          description: The revision of the old side. The current one if omitted.
          schema: {type: integer, format: int64, minimum: 0}
          x-go-type-skip-optional-pointer: false
        - name: to
          in: query
          description: The revision of the new side. The current one if omitted.
          schema: {type: integer, format: int64, minimum: 0}
          x-go-type-skip-optional-pointer: false
        - name: other
          in: query
          description: The rack of the new side.
          schema: {type: string}
      responses:
        "200":
          description: The stored values that differ.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Diff"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/applies:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: listApplies
      tags: [applies]
      summary: List a rack's applies
      x-role: viewer
      parameters:
        - name: status
          in: query
          description: Only applies with this status.
          schema: {$ref: "#/components/schemas/Status"}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The applies, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ApplyList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/applies/{id}:
    parameters:
      - $ref: "#/components/parameters/ApplyID"
    get:
      operationId: getApply
      tags: [applies]
      summary: Read an apply, or wait for its end
      x-role: viewer
      parameters:
        - name: wait
          in: query
          description: How long to wait for the apply to end, such as `30s`; `60s` at most. The answer comes as soon as it ends.
          schema: {type: string}
      responses:
        "200":
          description: The apply, ended or not.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Apply"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/applies/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/ApplyID"
    post:
      operationId: cancelApply
      tags: [applies]
      summary: Cancel an apply
      description: A queued apply is dropped and a running one rolls back. 409 once it has ended, or has begun a step that cannot be undone.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/applies/{id}/events:
    parameters:
      - $ref: "#/components/parameters/ApplyID"
    get:
      operationId: listEvents
      tags: [applies]
      summary: List or stream an apply's events
      description: |
        With `Accept: text/event-stream` the answer is a stream. Each Event is a message whose `id` is
        its `seq`, and comments keep an idle connection open. The last message is named `end` and holds
        the ended Apply. A stream that closes without it was cut short: reconnect with `Last-Event-ID`.
      x-role: viewer
      parameters:
        - name: Last-Event-ID
          in: header
          description: Start after the event with this `seq`.
          schema: {type: integer, format: int64, minimum: 0}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The events, oldest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/EventList"}
            text/event-stream: {}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/proposals:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: createProposal
      tags: [control]
      summary: File a change that waits for approval, or for its time
      description: |
        Plans the change, and refuses it with 409 `blocked` if it has blockers. It is `pending` if the rack's policy requires approval.
        Otherwise it is a scheduled change, and its risks need `confirm` or `risk_digest`. It starts, once, when it is approved,
        its window is open, no freeze is in force and the rack is idle. The bootstrap token cannot propose.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PlanRequest"}
      responses:
        "201":
          description: The proposal.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Proposal"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/proposals:
    get:
      operationId: listProposals
      tags: [control]
      summary: List proposals
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/RackFilter"
        - name: status
          in: query
          description: Only proposals with this status, or with `open` those that are `pending` or `approved`.
          schema: {type: string}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The proposals, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ProposalList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/proposals/{id}:
    parameters:
      - $ref: "#/components/parameters/ProposalID"
    get:
      operationId: getProposal
      tags: [control]
      summary: Read a proposal
      x-role: viewer
      responses:
        "200":
          description: The proposal.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Proposal"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/proposals/{id}/approve:
    parameters:
      - $ref: "#/components/parameters/ProposalID"
    post:
      operationId: approveProposal
      tags: [control]
      summary: Approve a proposal, by its digest
      description: |
        Plans the change again. 403 unless the caller is another person than the author. 409 for another digest, for blockers, and
        for a proposal that is not `pending` or turns out `stale`. Repeating an approval is no error.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ApproveRequest"}
      responses:
        "200":
          description: The proposal, `approved` or `started`.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Proposal"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/proposals/{id}/reject:
    parameters:
      - $ref: "#/components/parameters/ProposalID"
    post:
      operationId: rejectProposal
      tags: [control]
      summary: Reject a proposal that has not started
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "200":
          description: The proposal.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Proposal"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/proposals/{id}/withdraw:
    parameters:
      - $ref: "#/components/parameters/ProposalID"
    post:
      operationId: withdrawProposal
      tags: [control]
      summary: Withdraw a proposal that has not started, as its author or an admin
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "200":
          description: The proposal.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Proposal"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/freezes:
    get:
      operationId: listFreezes
      tags: [control]
      summary: List the freezes that are not over
      description: |
        A caller with rack patterns gets those that select one of its racks.
      x-role: viewer
      parameters:
        - name: rack
          in: query
          description: Only those that select this rack.
          schema: {type: string}
      responses:
        "200":
          description: The freezes, by name and on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FreezeList"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createFreeze
      tags: [control]
      summary: Create a freeze
      description: |
        While it is in force, no apply starts on the racks that it selects. It takes an admin of every rack.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CreateFreezeRequest"}
      responses:
        "201":
          description: The freeze.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Freeze"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/freezes/{name}:
    parameters:
      - $ref: "#/components/parameters/FreezeName"
    delete:
      operationId: deleteFreeze
      tags: [control]
      summary: Delete a freeze
      description: |
        It takes an admin of every rack, and a `reason`.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/DeleteReason"
        - $ref: "#/components/parameters/OnBehalfOf"
      responses:
        "204":
          description: The freeze is gone.
        default: {$ref: "#/components/responses/Refusal"}

  /v1/applies:
    get:
      operationId: listFleetApplies
      tags: [applies]
      summary: List applies across the fleet
      x-role: viewer
      parameters:
        - name: selector
          in: query
          description: Only those of racks whose labels now match this.
          schema: {type: string}
        - name: status
          in: query
          description: Only applies with this status.
          schema: {$ref: "#/components/schemas/Status"}
        - $ref: "#/components/parameters/ActorFilter"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The applies, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ApplyList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts:
    get:
      operationId: listRollouts
      tags: [rollouts]
      summary: List rollouts
      description: |
        A caller with rack patterns sees only the rollouts whose racks it all reaches, on every route.
      x-role: viewer
      parameters:
        - name: status
          in: query
          description: Only rollouts with this status.
          schema: {$ref: "#/components/schemas/RolloutStatus"}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The rollouts, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RolloutList"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createRollout
      tags: [rollouts]
      summary: Roll a change out to many racks, in stages
      description: |
        Plans every rack, and refuses with 409 `blocked` if any has a blocker. It is `pending` if any rack requires approval.
        Otherwise its risks need `confirm` or `risk_digest`.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RolloutRequest"}
      responses:
        "201":
          description: The rollout.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/plan:
    post:
      operationId: planRollout
      tags: [rollouts]
      summary: Preview a rollout
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/Intent"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RolloutRequest"}
      responses:
        "200":
          description: The plan of each rack, and the totals.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RolloutPlan"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    get:
      operationId: getRollout
      tags: [rollouts]
      summary: Read a rollout
      x-role: viewer
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/plan:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    get:
      operationId: getRolloutPlan
      tags: [rollouts]
      summary: Read the plan that a rollout was created with
      x-role: viewer
      responses:
        "200":
          description: The plan of each rack, and the totals.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RolloutPlan"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/approve:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: approveRollout
      tags: [rollouts]
      summary: Approve a rollout, by its digest
      description: |
        403 unless the caller is another person than the author. The approval satisfies the policy of each rack.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ApproveRequest"}
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/pause:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: pauseRollout
      tags: [rollouts]
      summary: Keep anything new from starting
      description: |
        Applies that have started go on.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/resume:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: resumeRollout
      tags: [rollouts]
      summary: Go on with a paused rollout
      description: |
        It tries each failed rack again, and gives each unhealthy one another soak.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/skip:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: skipRollout
      tags: [rollouts]
      summary: Leave a rack out
      description: |
        A rollout that only the skipped racks had paused goes on.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SkipRequest"}
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: cancelRollout
      tags: [rollouts]
      summary: End a rollout
      description: |
        Applies that have started go on, and what it has changed stays.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/undo:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: undoRollout
      tags: [rollouts]
      summary: Roll out each rack's own earlier values
      description: |
        409 while the rollout is running or has an apply in progress, and for a trim or a roll. A paused one is cancelled.
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/UndoRequest"}
      responses:
        "201":
          description: The new rollout.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/rollouts/{id}/undo/plan:
    parameters:
      - $ref: "#/components/parameters/RolloutID"
    post:
      operationId: planUndo
      tags: [rollouts]
      summary: Preview an undo
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/Intent"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/UndoRequest"}
      responses:
        "200":
          description: The plan of each rack, and the totals.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RolloutPlan"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/events:
    get:
      operationId: listFleetEvents
      tags: [events]
      summary: List the fleet's events
      description: |
        A reader that passes its last `seq` misses no event within its reach. Numbers may skip. Events are kept for 30 days, and
        an `after` beyond which some have gone gets 410.
      x-role: viewer
      parameters:
        - name: after
          in: query
          description: Only events with a greater `seq`. Without it, or with 0, the list starts at the oldest that is kept.
          schema: {type: integer, format: int64, minimum: 0}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The events, oldest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FleetEventList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/webhooks:
    get:
      operationId: listWebhooks
      tags: [events]
      summary: List webhooks
      description: |
        Every route of webhooks takes a caller who reaches every rack.
      x-role: auditor
      responses:
        "200":
          description: The webhooks, by name and on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/WebhookList"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createWebhook
      tags: [events]
      summary: Create a webhook
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CreateWebhookRequest"}
      responses:
        "201":
          description: The webhook, with its `secret`.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Webhook"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/webhooks/{name}:
    parameters:
      - $ref: "#/components/parameters/WebhookName"
    delete:
      operationId: deleteWebhook
      tags: [events]
      summary: Delete a webhook and its deliveries
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/DeleteReason"
        - $ref: "#/components/parameters/OnBehalfOf"
      responses:
        "204":
          description: The webhook is gone.
        default: {$ref: "#/components/responses/Refusal"}

  /v1/webhooks/{name}/test:
    parameters:
      - $ref: "#/components/parameters/WebhookName"
    post:
      operationId: testWebhook
      tags: [events]
      summary: Have a test event sent
      description: |
        It is tried once. If it succeeds, a disabled webhook is enabled again.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "202":
          description: The delivery.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Delivery"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/webhooks/{name}/deliveries:
    parameters:
      - $ref: "#/components/parameters/WebhookName"
    get:
      operationId: listDeliveries
      tags: [events]
      summary: List a webhook's deliveries
      x-role: auditor
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The deliveries, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DeliveryList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/webhooks/{name}/deliveries/{delivery}/redeliver:
    parameters:
      - $ref: "#/components/parameters/WebhookName"
      - $ref: "#/components/parameters/DeliveryID"
    post:
      operationId: redeliver
      tags: [events]
      summary: Have a delivery's event sent again
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReasonRequest"}
      responses:
        "202":
          description: The new delivery.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Delivery"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/node-groups:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: listNodeGroups
      tags: [views]
      summary: List the cluster's node groups as they are now
      x-role: viewer
      responses:
        "200":
          description: Every node group, on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/NodeGroupList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/pools:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: listPools
      tags: [views]
      summary: List the cluster's Karpenter pools as they are now
      x-role: viewer
      responses:
        "200":
          description: Every pool, whoever owns it, by name and on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PoolList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/manifests:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: listManifests
      tags: [views]
      summary: Render the rack's Karpenter objects
      description: "There are none while Karpenter is off. With `Accept: application/yaml` the answer is YAML that `kubectl apply` takes."
      x-role: viewer
      responses:
        "200":
          description: Every object, on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ManifestList"}
            application/yaml: {}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/drift:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: getDrift
      tags: [views]
      summary: Compare the stored values with the live cluster
      x-role: viewer
      responses:
        "200":
          description: The differences, field by field.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Drift"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/checks:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: listChecks
      tags: [views]
      summary: Check that rackd can reach the cluster, and has the permissions and prerequisites that it needs
      description: Changes nothing. A check that fails is an item of the answer, and no error.
      x-role: viewer
      responses:
        "200":
          description: Every check, on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CheckList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/advice:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: listAdvice
      tags: [views]
      summary: List advice on the rack's owner, its unmanaged parameters, node groups that are behind, and its Karpenter settings
      x-role: viewer
      responses:
        "200":
          description: All the advice, on one page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FindingList"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/disruption:
    parameters:
      - $ref: "#/components/parameters/RackName"
    get:
      operationId: getDisruption
      tags: [views]
      summary: Show how many nodes Karpenter may disrupt over a week
      x-role: viewer
      parameters:
        - name: tz
          in: query
          description: An IANA time zone, such as `Europe/Berlin`. UTC if omitted.
          schema: {type: string}
        - name: from
          in: query
          description: The start of the week, in RFC 3339 or as a date in `tz`. Today if omitted.
          schema: {type: string}
        - name: nodes
          in: query
          description: The size of each pool, as the base of percentages. The live sizes if omitted.
          schema: {type: integer, minimum: 0}
          x-go-type-skip-optional-pointer: false
      responses:
        "200":
          description: The week, for each pool and reason.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Calendar"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/racks/{rack}/placement:
    parameters:
      - $ref: "#/components/parameters/RackName"
    post:
      operationId: placePod
      tags: [views]
      summary: Show where a pod could run
      description: The document is a Pod, or a workload with a pod template. Changes nothing.
      x-role: viewer
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DocumentRequest"}
      responses:
        "200":
          description: Each pool's candidates, or what rules the pool out.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Placement"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/convert:
    post:
      operationId: convertDocument
      tags: [views]
      summary: Turn a Karpenter document into parameters
      description: The document holds Provisioners, NodePools, their node classes and NodeOverlays, or a CDK NodePoolSpec. Changes nothing.
      x-role: viewer
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DocumentRequest"}
      responses:
        "200":
          description: The parameters, and what became of each field.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Conversion"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/history:
    get:
      operationId: listHistory
      tags: [history]
      summary: List or export changes of values
      description: |
        With `Accept: text/csv` or `application/jsonl`, every matching row is streamed and `limit` does
        not apply. If an export fails midway the connection is broken, so it never looks complete.
      x-role: viewer
      parameters:
        - $ref: "#/components/parameters/RackFilter"
        - name: param
          in: query
          description: Only changes of this parameter, or of `version`.
          schema: {type: string}
        - $ref: "#/components/parameters/ActorFilter"
        - name: kind
          in: query
          description: Only rows of this kind.
          schema: {$ref: "#/components/schemas/HistoryKind"}
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The rows, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HistoryList"}
            application/jsonl: {}
            text/csv: {}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/tokens:
    get:
      operationId: listTokens
      tags: [access]
      summary: List tokens
      x-role: auditor
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The tokens, oldest first and without their secrets. Revoked ones are included.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TokenList"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createToken
      tags: [access]
      summary: Create a token
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CreateTokenRequest"}
      responses:
        "201":
          description: The token with its secret, which is never shown again.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/tokens/{name}:
    parameters:
      - $ref: "#/components/parameters/TokenName"
    delete:
      operationId: revokeToken
      tags: [access]
      summary: Revoke a token
      description: Within 5 seconds no replica accepts it, and its open streams end.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      responses:
        "204":
          description: The token is revoked.
        default: {$ref: "#/components/responses/Refusal"}

  /v1/tokens/{name}/revoke:
    parameters:
      - $ref: "#/components/parameters/TokenName"
    post:
      operationId: revokeTokenAndList
      tags: [access]
      summary: Revoke a token, and list or cancel its unfinished work
      description: |
        It may be repeated, such as to cancel what the first call listed.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RevokeRequest"}
      responses:
        "200":
          description: The token, with its live and queued applies and its open proposals.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Revocation"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/tokens/{name}/rotate:
    parameters:
      - $ref: "#/components/parameters/TokenName"
    post:
      operationId: rotateToken
      tags: [access]
      summary: Give a token a new secret
      description: |
        The token keeps its id, name, role and expiry. With the new secret it counts as the person who rotated it. If the answer is
        lost, rotate again: no earlier secret stops working before the grace period is over.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RotateRequest"}
      responses:
        "200":
          description: The token with its new secret, which is never shown again.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/tokens/exchange:
    post:
      operationId: exchangeToken
      tags: [access]
      summary: Exchange the token of a GitHub Actions job for one of rackd
      description: |
        401 for a token that is not valid or has been exchanged before; 403 if it matches no rule of the sign-in settings.
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ExchangeRequest"}
      responses:
        "201":
          description: A token that lasts an hour.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Session"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/logins:
    post:
      operationId: beginLogin
      tags: [access]
      summary: Get a code for someone to confirm in the console
      description: |
        The token gets 401 until someone who is signed in types the code at `/login/code`. From then on it acts as them,
        until their session would end. Ask `/v1/whoami` every two seconds to find out.
      security: []
      responses:
        "201":
          description: The code, and the token that it unlocks.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Login"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/session:
    delete:
      operationId: endSession
      tags: [access]
      summary: End the caller's own session
      x-role: viewer
      responses:
        "204":
          description: The session has ended. A token that is no session stays valid.
        default: {$ref: "#/components/responses/Refusal"}

  /v1/sessions/end:
    post:
      operationId: endSessions
      tags: [access]
      summary: End every session of a person, a job or a token
      description: |
        It takes an admin of every rack. They can sign in again, unless the provider or the rules have changed too.
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/OnBehalfOf"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/EndSessionsRequest"}
      responses:
        "200":
          description: How many were ended.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/EndedSessions"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/audit:
    get:
      operationId: listAudit
      tags: [access]
      summary: List or export the writes that history does not show, and refused writes
      description: "It takes `Accept: text/csv` and `application/jsonl` as the history does."
      x-role: auditor
      parameters:
        - $ref: "#/components/parameters/RackFilter"
        - $ref: "#/components/parameters/ActorFilter"
        - name: action
          in: query
          description: Only entries with this action.
          schema: {type: string}
        - name: outcome
          in: query
          description: Only entries with this outcome, `accepted` or `refused`.
          schema: {type: string}
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The entries, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AuditList"}
            application/jsonl: {}
            text/csv: {}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}

  parameters:
    RackName:
      name: rack
      in: path
      required: true
      description: The rack's exact name.
      schema: {type: string}
    ParamName:
      name: param
      in: path
      required: true
      description: The parameter's name.
      schema: {type: string}
    ApplyID:
      name: id
      in: path
      required: true
      description: The apply's id.
      schema: {type: string}
    ProposalID:
      name: id
      in: path
      required: true
      description: The proposal's id.
      schema: {type: string}
    RolloutID:
      name: id
      in: path
      required: true
      description: The rollout's id.
      schema: {type: string}
    WebhookName:
      name: name
      in: path
      required: true
      description: The webhook's name.
      schema: {type: string}
    DeliveryID:
      name: delivery
      in: path
      required: true
      description: The delivery's id.
      schema: {type: integer, format: int64}
    FreezeName:
      name: name
      in: path
      required: true
      description: The freeze's name.
      schema: {type: string}
    TokenName:
      name: name
      in: path
      required: true
      description: The token's name or id.
      schema: {type: string}
    DeleteReason:
      name: reason
      in: query
      description: Why, for the audit log.
      schema: {type: string}
    Limit:
      name: limit
      in: query
      description: The most items to return.
      schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      x-go-type-skip-optional-pointer: false
    Cursor:
      name: cursor
      in: query
      description: The `next_cursor` of the page before.
      schema: {type: string}
    Group:
      name: group
      in: query
      description: Only the parameters of this group, such as `karpenter` or `scaling`.
      schema: {type: string}
    RackFilter:
      name: rack
      in: query
      description: Only this rack, which may since have been deleted.
      schema: {type: string}
    ActorFilter:
      name: actor
      in: query
      description: Only what this token did, or what a delegate did for this user.
      schema: {type: string}
    Since:
      name: since
      in: query
      description: Only at or after this time.
      schema: {type: string}
    Until:
      name: until
      in: query
      description: Only at or before this time.
      schema: {type: string}
    IfMatch:
      name: If-Match
      in: header
      description: The `ETag` of the rack's params. 412 if the values or the queue have changed since.
      schema: {type: string}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: Makes a retry safe. The same token, key and request get the first apply again; another request gets 422.
      schema: {type: string}
    Intent:
      name: X-Rackd-Intent
      in: header
      description: |
        `write` says that the caller makes this change next, unless the plan stops it. The plan is then refused as that write would be
        for its role, its reason or a freeze, and each refusal or blocker goes in the audit log. `unconfirmed-write` adds that the
        caller cannot confirm, so that risks go there too.
      schema: {type: string}
    OnBehalfOf:
      name: X-Rackd-Actor
      in: header
      description: The user for whom a delegate token acts. History keeps both names. From any other token it is a 403, on every route.
      schema: {type: string}
      x-go-name: OnBehalfOf

  headers:
    Location:
      description: The path of the resource.
      required: true
      schema: {type: string}

  responses:
    Accepted:
      description: The apply.
      headers:
        Location: {$ref: "#/components/headers/Location"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Apply"}
    Refusal:
      description: The request was refused or failed.
      headers:
        Retry-After:
          description: With 429, and with 503 from a busy server, the seconds to wait before trying again.
          schema: {type: integer}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}

  schemas:
    Problem:
      description: An RFC 9457 problem document.
      type: object
      additionalProperties: false
      required: [type, title, status, code, detail, request_id]
      properties:
        type: {type: string, description: "Always `about:blank`; `code` distinguishes the kinds."}
        title: {type: string, description: The text of the HTTP status.}
        status: {type: integer}
        code: {$ref: "#/components/schemas/Code"}
        detail: {type: string, description: "The cause and, where there is one, the remedy."}
        request_id: {type: string}
        errors:
          description: With `invalid`, every problem.
          type: array
          items: {$ref: "#/components/schemas/InvalidValue"}
        risks:
          description: With `confirmation_required`, what `confirm` would accept.
          type: array
          items: {$ref: "#/components/schemas/Risk"}
        risk_digest: {type: string, description: "With `confirmation_required`, opaque text that stands for `risks`. Send it with the change to confirm them."}
        blockers:
          description: With `blocked`, what stands in the way.
          type: array
          items: {$ref: "#/components/schemas/Finding"}
    Code:
      description: A kind of refusal. A code keeps its meaning in every release.
      type: string
      enum:
        - bad_request
        - unauthorized
        - forbidden
        - not_found
        - gone
        - method_not_allowed
        - conflict
        - confirmation_required
        - approval_required
        - frozen
        - blocked
        - precondition_failed
        - too_large
        - invalid
        - idempotency_key_reused
        - queue_full
        - rate_limited
        - cloud_error
        - unavailable
        - internal
    InvalidValue:
      description: One thing wrong with a request's values.
      type: object
      additionalProperties: false
      required: [param, path, message]
      properties:
        param: {type: string, description: The parameter or the request's field.}
        path: {type: string, description: "The place within a JSON value, such as `[0].requirements[1].operator`; else empty."}
        message: {type: string}
    Health:
      type: object
      additionalProperties: false
      required: [status]
      properties:
        status: {type: string, example: ok}

    ParamInfo:
      description: One parameter of the catalogue.
      type: object
      additionalProperties: false
      required: [name, type, default, default_from, groups, clearable, min_version, choices, fixed, one_way, description]
      properties:
        name: {type: string}
        type: {type: string, description: "`boolean`, `integer`, `duration`, `string`, `list` (comma-separated) or `json`."}
        default: {type: string, description: The value in force while it is unset. Empty if there is none or it follows another parameter.}
        default_from: {type: string, description: The parameter that the default follows; else empty.}
        groups: {type: array, items: {type: string}}
        clearable: {type: boolean, description: An empty value or null unsets it.}
        min_version: {type: string, description: The oldest rack version that has it. Empty if all do.}
        min: {type: integer, x-go-type-skip-optional-pointer: false}
        max: {type: integer, x-go-type-skip-optional-pointer: false}
        choices: {type: array, items: {type: string}, description: "The values or list items that it takes, if they are few."}
        fixed: {type: boolean, description: It is set at registration and never changes.}
        one_way: {type: boolean, description: "Once on, it cannot be turned off."}
        description: {type: string}
    ParamInfoList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/ParamInfo"}}
        next_cursor: {type: string}
    Values:
      description: Parameters by name, as canonical strings. A JSON parameter is compact JSON.
      type: object
      additionalProperties: {type: string}
    TypedValues:
      description: |
        Parameters by name. A value is a string, a number, a boolean, an array (the items of a list
        parameter), or for a JSON parameter the document itself, its text, or that text in base64.
        Null or an empty string unsets a clearable parameter.
      type: object
      additionalProperties: {nullable: true}
      example: {karpenter_system_node_min_count_per_az: "2"}
    View:
      type: string
      enum: [stored, effective]
    RackParams:
      type: object
      additionalProperties: false
      required: [revision, version, params]
      properties:
        revision: {type: integer, format: int64, description: It rises with every change of the values and with every rollback.}
        version: {type: string, description: The rack's version at that revision.}
        params: {$ref: "#/components/schemas/Values"}
        unmanaged:
          description: |
            The parameters that rackd gained after the rack was registered, or could not read from its cluster. It leaves them as
            the cluster has them until a change names them or an import reads them. The effective view has no value for them.
          type: array
          items: {type: string}
    Export:
      type: object
      additionalProperties: false
      required: [command, warnings]
      properties:
        command: {type: string, description: "A `convox rack params set` command, quoted for a POSIX shell."}
        warnings: {type: array, items: {$ref: "#/components/schemas/Finding"}, description: "The values that Convox cannot hold, and so would undo, and what the command may lack until the rack is imported."}
    FleetValue:
      description: One parameter on one rack.
      type: object
      additionalProperties: false
      required: [rack, value, stored]
      properties:
        rack: {type: string}
        value: {type: string, description: The value in force.}
        stored: {type: boolean, description: "False if the parameter is unset, so that the value is the default."}
        unmanaged: {type: boolean, description: "True if rackd does not manage the parameter on this rack yet, so that the value is unknown and empty."}
    FleetValueList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/FleetValue"}}
        next_cursor: {type: string}

    RackStatus:
      description: "`running` is idle. `needs_attention` lasts until a reconcile succeeds."
      type: string
      enum: [running, updating, needs_attention]
    Owner:
      description: |
        Who creates, replaces and deletes the rack's node groups. With `convox`, whose Terraform would undo such a change,
        rackd blocks it and gives the Convox command instead.
      type: string
      enum: [rackd, convox]
    Rack:
      description: One EKS cluster that rackd manages. Its external id is never returned.
      type: object
      additionalProperties: false
      required: [name, region, cluster, cluster_arn, owner, subnets, node_role_arn, role_arn, has_external_id, version, status, revision, max_node_increase, labels, policy, live_apply, queued, retiring_groups, last_check, created_at]
      properties:
        name: {type: string}
        region: {type: string}
        cluster: {type: string}
        cluster_arn: {type: string}
        owner: {$ref: "#/components/schemas/Owner"}
        subnets: {type: array, items: {type: string}, description: The subnets given for its system groups. Empty if none were.}
        node_role_arn: {type: string, description: The IAM role given for the nodes of its system groups. Empty if none was.}
        role_arn: {type: string, description: Empty if rackd uses its own credentials.}
        has_external_id: {type: boolean}
        version: {type: string}
        status: {$ref: "#/components/schemas/RackStatus"}
        revision: {type: integer, format: int64}
        max_node_increase: {type: integer, description: How far a change may raise the minimum node count without confirmation.}
        labels: {$ref: "#/components/schemas/Labels"}
        policy: {$ref: "#/components/schemas/Policy"}
        live_apply: {type: string, nullable: true, description: The id of the apply that is running or rolling back.}
        queued: {type: integer, description: The applies that wait behind the live one.}
        retiring_groups: {type: array, items: {type: string}, description: Node groups that an apply began to remove and did not finish removing.}
        last_check: {$ref: "#/components/schemas/DriftCheck"}
        last_apply: {$ref: "#/components/schemas/LastApply"}
        attention_apply: {type: string, description: The id of the latest apply that needs attention. Absent once a reconcile has succeeded.}
        created_at: {type: string, format: date-time}
        params:
          description: The stored values. Only in the reply to a registration.
          type: object
          additionalProperties: {type: string}
        warnings:
          description: What adoption noticed, and what keeps the policy from working. Only in the reply to a registration or an update.
          type: array
          items: {$ref: "#/components/schemas/Finding"}
        drift:
          description: Where the cluster differs from the stored values. Only in the reply to a registration.
          type: array
          items: {$ref: "#/components/schemas/Difference"}
    Labels:
      description: Up to 20, in the form of Kubernetes' labels. Selectors match them.
      type: object
      additionalProperties: {type: string}
    Policy:
      description: What a rack asks of every change. Each rule is off unless it is set.
      type: object
      additionalProperties: false
      properties:
        require_reason: {type: boolean, description: A change without a reason gets 422., x-omitempty: false, x-omitzero: false}
        require_approval: {type: boolean, description: "A change must be a proposal, which a second person approves.", x-omitempty: false, x-omitzero: false}
        confirm_replacement: {type: boolean, description: Replacing nodes is a risk to confirm., x-omitempty: false, x-omitzero: false}
        max_monthly_increase: {type: number, format: double, nullable: true, description: "Adding more than this to the cost, in US dollars a month, is a risk to confirm.", x-omitempty: false, x-omitzero: false}
    DriftCheck:
      description: The latest check for drift. Null until there has been one.
      type: object
      nullable: true
      additionalProperties: false
      required: [time, differences, nodes]
      properties:
        time: {type: string, format: date-time}
        differences: {type: integer}
        nodes: {type: integer, description: Every node of the cluster.}
        ready: {type: integer, description: The nodes that are Ready., x-go-type-skip-optional-pointer: false}
        problems:
          description: Up to 10 things that are wrong with its groups and pools, such as a degraded group.
          type: array
          items: {type: string}
          x-go-type-skip-optional-pointer: false
        outdated: {type: boolean, description: An apply has ended since. A request for the rack's drift renews the check.}
        error: {type: string, description: Why the cluster could not be read.}
    LastApply:
      description: The outcome of the latest apply that ran. Absent until one has.
      type: object
      additionalProperties: false
      x-go-type-skip-optional-pointer: false
      required: [id, status, finished_at]
      properties:
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        finished_at: {type: string, format: date-time}
    RackList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Rack"}}
        next_cursor: {type: string}
    RegisterRequest:
      type: object
      additionalProperties: false
      required: [name, region]
      properties:
        name: {type: string, example: my-rack}
        region: {type: string, example: us-east-2}
        version:
          description: |
            The Convox version whose limits and parameters the rack has. If omitted, that of the Convox found on the cluster, or
            the newest for a cluster with no system groups. Any other cluster needs it.
          type: string
          example: 3.25.7
        cluster: {type: string, description: The EKS cluster's name. The rack's name if omitted.}
        role_arn: {type: string, description: The IAM role to assume. The server's own credentials if omitted.}
        external_id: {type: string, description: The external id that the role asks for.}
        owner:
          description: If omitted, `convox` where Convox's API runs on the cluster, and otherwise `rackd`.
          allOf: [{$ref: "#/components/schemas/Owner"}]
        max_node_increase: {type: integer, minimum: 0, description: How far a change may raise the minimum node count without confirmation. 50 if omitted., x-go-type-skip-optional-pointer: false}
        subnets:
          description: For a cluster with no system groups, the ids of subnets in three zones, or in one if `high_availability` is false.
          type: array
          maxItems: 48
          items: {type: string}
        node_role_arn: {type: string, description: "For a cluster with no system groups, the IAM role of their nodes."}
        labels: {$ref: "#/components/schemas/Labels"}
        policy: {$ref: "#/components/schemas/Policy"}
        params: {$ref: "#/components/schemas/TypedValues"}
    UpdateRackRequest:
      description: What is omitted stays as it is.
      type: object
      additionalProperties: false
      properties:
        role_arn: {type: string, description: Empty for the server's own credentials., x-go-type-skip-optional-pointer: false}
        external_id: {type: string, description: Empty for none., x-go-type-skip-optional-pointer: false}
        max_node_increase: {type: integer, minimum: 0, x-go-type-skip-optional-pointer: false}
        owner:
          allOf: [{$ref: "#/components/schemas/Owner"}]
          x-go-type-skip-optional-pointer: false
        subnets:
          description: They place the system groups of a cluster that has none. Groups that exist keep their own.
          type: array
          maxItems: 48
          items: {type: string}
          x-go-type-skip-optional-pointer: false
        node_role_arn: {type: string, description: The IAM role for the nodes of a cluster that has no system groups., x-go-type-skip-optional-pointer: false}
        labels:
          description: They replace all of the rack's labels.
          allOf: [{$ref: "#/components/schemas/Labels"}]
          x-go-type-skip-optional-pointer: false
        policy:
          description: It replaces the whole policy, so a rule that it omits is turned off.
          allOf: [{$ref: "#/components/schemas/Policy"}]
          x-go-type-skip-optional-pointer: false
        reason: {$ref: "#/components/schemas/Reason"}

    SetParamsRequest:
      description: "`params` and `unset` name at least one parameter between them, and none in both."
      type: object
      additionalProperties: false
      properties:
        params: {$ref: "#/components/schemas/TypedValues"}
        unset: {$ref: "#/components/schemas/Unset"}
        trim: {$ref: "#/components/schemas/Trim"}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
        overwrite_drift: {$ref: "#/components/schemas/OverwriteDrift"}
    SetVersionRequest:
      type: object
      additionalProperties: false
      required: [version]
      properties:
        version: {type: string, example: 3.25.7}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
        overwrite_drift: {$ref: "#/components/schemas/OverwriteDrift"}
    RevertRequest:
      type: object
      additionalProperties: false
      required: [revision]
      properties:
        revision: {type: integer, format: int64, minimum: 1}
        trim: {$ref: "#/components/schemas/Trim"}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
        overwrite_drift: {$ref: "#/components/schemas/OverwriteDrift"}
    ReconcileRequest:
      type: object
      additionalProperties: false
      properties:
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
    ImportRequest:
      type: object
      additionalProperties: false
      properties:
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
    TrimRequest:
      type: object
      additionalProperties: false
      properties:
        groups: {$ref: "#/components/schemas/GroupNames"}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
    RollRequest:
      type: object
      additionalProperties: false
      properties:
        groups: {$ref: "#/components/schemas/GroupNames"}
        release: {type: string, description: The release of the EKS image to move to. The newest if omitted., example: 1.32.9-20250920}
        kubernetes_version: {type: string, description: "The Kubernetes version to move up to, at most the control plane's. Each group keeps its own if omitted.", example: "1.32"}
        force: {type: boolean, description: "Have EKS remove the pods that it cannot evict, whatever their disruption budgets say. It is a risk of its own."}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
    Roll:
      description: A roll to preview.
      type: object
      additionalProperties: false
      x-go-type-skip-optional-pointer: false
      properties:
        groups: {$ref: "#/components/schemas/GroupNames"}
        release: {type: string, description: The release of the EKS image to move to. The newest if omitted., example: 1.32.9-20250920}
        kubernetes_version: {type: string, description: "The Kubernetes version to move up to, at most the control plane's. Each group keeps its own if omitted.", example: "1.32"}
        force: {type: boolean, description: "Have EKS remove the pods that it cannot evict, whatever their disruption budgets say. It is a risk of its own."}
    PlanRequest:
      description: |
        The body of the change to preview or to propose, with exactly one of `params`, `version`, `revision`, `reconcile`, `import`, `trim`
        and `roll`. `unset` counts as `params`, and `trim` may also go with `params` or `revision`.
      type: object
      additionalProperties: false
      properties:
        params: {$ref: "#/components/schemas/TypedValues"}
        unset: {$ref: "#/components/schemas/Unset"}
        version: {type: string, description: Preview a change to this version.}
        revision: {type: integer, format: int64, minimum: 1, description: Preview a revert to this revision.}
        reconcile: {type: boolean, description: Preview a reconcile.}
        import: {type: boolean, description: Preview an import.}
        trim: {type: boolean, description: "Alone, preview a trim. With `params`, `unset` or `revision`, preview that change with its trim."}
        groups: {type: array, items: {type: string}, description: "With `trim` alone, the node groups to trim."}
        roll: {$ref: "#/components/schemas/Roll"}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
        override_freeze: {$ref: "#/components/schemas/OverrideFreeze"}
        overwrite_drift: {$ref: "#/components/schemas/OverwriteDrift"}
        not_before: {type: string, description: "The earliest start of a proposal, within 30 days: RFC 3339, or a date or a time such as `2026-12-24 18:00` in `time_zone`."}
        not_after: {type: string, description: "The latest start, after which the proposal expires. A date includes that day. 30 days from now if omitted."}
        time_zone: {$ref: "#/components/schemas/TimeZone"}
    TimeZone:
      description: An IANA time zone, for times that have no offset. Without one a date is in UTC, and a time needs its offset.
      type: string
      example: Europe/Berlin
    OverrideFreeze:
      description: Start even in a freeze. It takes an admin and a `reason`, and history and the audit log record it.
      type: boolean
    Unset:
      description: Parameters whose stored values are removed, so that their defaults hold. Fixed and one-way ones are refused.
      type: array
      items: {type: string}
      example: [node_disk]
    Trim:
      description: |
        In the same apply, also remove the nodes that groups run above their new minimum. Without it, lowering a minimum
        removes nothing. With it, the change is planned against the live cluster before it is accepted.
      type: boolean
    GroupNames:
      description: The names of the node groups to act on. All that rackd manages if omitted or empty.
      type: array
      maxItems: 200
      items: {type: string}
    Reason:
      description: Why the change is made. History or the audit log keeps it.
      type: string
      maxLength: 1000
    Confirm:
      description: |
        Without `risk_digest`, accept the change's risks as they stand now, and any more that the cluster shows
        when a worker plans it, except in a reconcile, a trim or a roll. A queued change whose values are riskier when it starts is rejected.
      type: boolean
    RiskDigest:
      description: |
        The `risk_digest` of a plan or of a 409, unchanged. It confirms the risks that came with it and no others,
        with or without `confirm`. A new or larger risk stops the change: at acceptance, when its turn comes,
        or when a worker plans it. A risk that has gone or shrunk does not. Empty or altered text gets 422.
      type: string
      maxLength: 32768
    OverwriteDrift:
      description: Write Karpenter objects even where someone has edited them by hand.
      type: boolean

    Plan:
      description: What a change would do to the cluster, once the rack's running and queued applies have ended.
      type: object
      additionalProperties: false
      required: [changes, steps, warnings, blockers, risks, risk_digest, nodes_added, nodes_replaced, waves, needs_confirmation]
      properties:
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        blockers: {type: array, items: {$ref: "#/components/schemas/Finding"}, description: "With any of these, the apply would roll back before its first write."}
        risks: {type: array, items: {$ref: "#/components/schemas/Risk"}}
        risk_digest: {type: string, description: "Opaque text that stands for `risks`, even if there are none. Send it with the change to confirm them."}
        nodes_added: {type: integer}
        nodes_replaced: {type: integer}
        nodes_removed: {type: integer, x-omitempty: false, x-omitzero: false}
        nodes_peak: {type: integer, description: The most nodes that run at once during the apply., x-omitempty: false, x-omitzero: false}
        pods_moved: {type: array, items: {type: string}, description: "The pods that have to move, each as `namespace/name`.", x-omitempty: false, x-omitzero: false}
        waves: {type: integer, description: The rounds of draining at the rack's pace.}
        needs_confirmation: {type: boolean, description: There are risks.}
        needs_reason: {type: boolean, description: "The rack's policy asks for a reason, and the body has none.", x-omitempty: false, x-omitzero: false}
        needs_approval: {type: boolean, description: The rack's policy takes this change only as a proposal., x-omitempty: false, x-omitzero: false}
        frozen: {type: boolean, description: A freeze is in force when the change would start. A warning says until when., x-omitempty: false, x-omitzero: false}
        cost: {$ref: "#/components/schemas/Cost"}
        disruption: {$ref: "#/components/schemas/Calendar"}
    Change:
      description: One value before and after. Null is unset. A change of version has the name `version`.
      type: object
      additionalProperties: false
      required: [param, old, new]
      properties:
        param: {type: string}
        old: {type: string, nullable: true}
        new: {type: string, nullable: true}
        was_unmanaged: {type: boolean, description: "True if rackd did not manage the parameter before, so that a null `old` stands for whatever the cluster had, and not for the default."}
    StepStatus:
      description: "`stuck` is a step whose undo failed."
      type: string
      enum: [pending, running, done, failed, undoing, undone, stuck]
    Step:
      description: One piece of a plan.
      type: object
      additionalProperties: false
      required: [kind, stage, target, summary, final, diff, status, detail, progress]
      properties:
        kind: {type: string}
        stage: {type: integer, description: "Stages run in order, from 1. The steps of one stage run side by side."}
        target: {type: string, description: The node group or object that it acts on.}
        summary: {type: string}
        final: {type: boolean, description: "It cannot be undone. Once it begins, the apply only goes forward."}
        diff: {type: array, items: {$ref: "#/components/schemas/FieldDiff"}}
        status: {$ref: "#/components/schemas/StepStatus"}
        detail: {type: string, description: "What it waits for, or why it failed."}
        progress: {$ref: "#/components/schemas/Progress"}
    Progress:
      description: How far a step has come. Null if it counts nothing.
      type: object
      nullable: true
      additionalProperties: false
      required: [done, want]
      properties:
        done: {type: integer}
        want: {type: integer}
        unit: {type: string, description: "What is counted, in words that can follow \"2 of 3\", such as `nodes Ready` or `nodes drained`."}
        waiting: {type: boolean, description: "The step waits for nothing but this count, so its `detail` adds nothing."}
    FieldDiff:
      description: One field of a Kubernetes object before and after, as JSON text. Null is absent.
      type: object
      additionalProperties: false
      required: [path, old, new, rolls]
      properties:
        path: {type: string}
        old: {type: string, nullable: true}
        new: {type: string, nullable: true}
        rolls: {type: boolean, description: Karpenter replaces every node of the pool for this edit.}
    Finding:
      description: A warning, a blocker or a piece of advice.
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code: {type: string, description: Stable across releases.}
        message: {type: string}
        resource: {type: string}
        remedy: {type: string}
        params:
          description: A ready change that fixes it.
          type: object
          additionalProperties: {type: string}
    FindingList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        next_cursor: {type: string}
    Risk:
      description: A reason why a change needs confirmation.
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code:
          description: |
            One of `node_increase`, `removes_pool`, `removes_group`, `removes_nodes`, `rolls_group`, `forces_roll`, `relabels_group`,
            `architecture_change`, `replaces_nodes`, `overwrites_edit`, `convox_minimum`, `cost_increase` and `cost_unknown`.
            A later release may add more.
          type: string
        message: {type: string}
        resource: {type: string}
        from: {type: integer, description: "For an increase, the rack's minimum node count before. For a trim, the nodes that the groups run. For a rise in cost, the dollars a month that the minimums cost before."}
        to: {type: integer, description: "For an increase, the rack's minimum node count after. For a trim, the nodes that remain. For a rise in cost, what the minimums cost after, if that is more."}
    Cost:
      description: The estimated change in the on-demand price of the node groups, in US dollars.
      type: object
      additionalProperties: false
      x-go-type-skip-optional-pointer: false
      required: [hourly, monthly, unknown_types, price_region, price_date]
      properties:
        hourly: {type: number, format: double, nullable: true, description: Null if a price is unknown.}
        monthly: {type: number, format: double, nullable: true, description: Null if a price is unknown.}
        unknown_types: {type: array, items: {type: string}, description: The instance types that the price table lacks.}
        left_out: {type: array, items: {type: string}, description: "What the change may also cost or save that the figures do not count, in words.", x-omitempty: false, x-omitzero: false}
        price_region: {type: string, description: The region of the price table.}
        price_date: {type: string, description: The date of the price table.}

    ApplyKind:
      type: string
      enum: [set, version, revert, reconcile, trim, roll, import]
    Status:
      description: Where an apply stands. All but `queued`, `running` and `rolling_back` are final.
      type: string
      enum: [queued, running, rolling_back, succeeded, rolled_back, needs_attention, cancelled, rejected]
    Apply:
      description: One accepted change and the work of carrying it out.
      type: object
      additionalProperties: false
      required: [id, rack, kind, status, changes, steps, warnings, risks, leftovers, error, cancel_requested, forward_only, actor, actor_id, on_behalf_of, reason, created_at, started_at, deadline, finished_at]
      properties:
        id: {type: string}
        rack: {type: string}
        kind: {$ref: "#/components/schemas/ApplyKind"}
        status: {$ref: "#/components/schemas/Status"}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}, description: Empty until a worker has planned.}
        warnings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        risks:
          description: The risks of the plan that it runs. Until a worker has planned it, or if it was blocked, those found at acceptance.
          type: array
          items: {$ref: "#/components/schemas/Risk"}
        leftovers: {type: array, items: {$ref: "#/components/schemas/Leftover"}}
        error: {$ref: "#/components/schemas/Failure"}
        cancel_requested: {type: boolean}
        proposal_id: {type: string, description: The proposal that it came from; else empty., x-omitempty: false, x-omitzero: false}
        rollout_id: {type: string, description: The rollout that it is part of; else empty., x-omitempty: false, x-omitzero: false}
        approver: {type: string, description: Who approved that proposal or rollout; else empty., x-omitempty: false, x-omitzero: false}
        approver_id: {type: string, description: The approver's id; else empty., x-omitempty: false, x-omitzero: false}
        overrode: {type: string, description: "The freezes that it started in, separated by commas; else empty.", x-omitempty: false, x-omitzero: false}
        cancelled_by: {type: string, description: Who cancelled it; else empty., x-omitempty: false, x-omitzero: false}
        forward_only: {type: boolean, description: "A step that cannot be undone has begun, so it can no longer be cancelled."}
        actor: {type: string, description: "The name of the token, the person or the job."}
        actor_id: {type: string, nullable: true, description: "The caller's id, which is never reused as a name can be. Null if a release that did not record it wrote this."}
        on_behalf_of: {type: string, description: "The user for whom a delegate token acted, or who started a job; else empty."}
        reason: {type: string}
        created_at: {type: string, format: date-time}
        started_at: {type: string, format: date-time, nullable: true}
        deadline: {type: string, format: date-time, nullable: true}
        finished_at: {type: string, format: date-time, nullable: true}
    ApplyList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Apply"}}
        next_cursor: {type: string}
    Failure:
      description: Why an apply did not succeed. Null while nothing has gone wrong.
      type: object
      nullable: true
      additionalProperties: false
      required: [code, message]
      properties:
        code: {type: string, description: "Such as `blocked`, `cancelled`, `deadline_exceeded` or `quota_exceeded`."}
        message: {type: string}
        values: {type: string, description: "Which values stand, in words. Only once the apply has rolled back or needs attention."}
        cause: {type: string, description: "For an apply that needs attention, the part of `message` that says what went wrong."}
    Leftover:
      description: Something that an apply left in the cloud.
      type: object
      additionalProperties: false
      required: [kind, resource, message]
      properties:
        kind: {type: string}
        resource: {type: string}
        message: {type: string}
        nodes: {type: integer}
        pending: {type: integer, description: Launches that AWS is still attempting.}
        command: {type: string, description: The command that removes it.}
    Level:
      type: string
      enum: [INFO, NOTICE, WARNING, ERROR]
      x-enum-varnames: [Info, Notice, Warning, Error]
    Event:
      description: "One line of an apply's log. Clients print `LEVEL: message`."
      type: object
      additionalProperties: false
      required: [seq, time, level, message]
      properties:
        seq: {type: integer, format: int64, description: Counts from 1 with no gaps.}
        time: {type: string, format: date-time}
        level: {$ref: "#/components/schemas/Level"}
        message: {type: string}
    EventList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next_cursor: {type: string}

    ProposalStatus:
      description: |
        `pending` waits for a second person, and `approved` for its time. The others are final. A `stale` one no longer does what
        was proposed: a value that it touches has moved, its risks have grown, or it is blocked.
      type: string
      enum: [pending, approved, started, rejected, withdrawn, expired, stale]
    Proposal:
      description: A change that waits for approval, for its time, or for both. It holds no place in the rack's queue.
      type: object
      additionalProperties: false
      required: [id, rack, kind, status, detail, digest, plan, reason, override_freeze, author, author_id, on_behalf_of, approver, approver_id, apply_id, not_before, not_after, created_at, closed_at]
      properties:
        id: {type: string}
        rack: {type: string}
        kind: {$ref: "#/components/schemas/ApplyKind"}
        status: {$ref: "#/components/schemas/ProposalStatus"}
        detail: {type: string, description: "What it waits for, or why it did not start."}
        digest: {type: string, description: "It stands for the rack, the values before and after, the risks, the window and the reason."}
        plan: {$ref: "#/components/schemas/Plan"}
        reason: {type: string}
        override_freeze: {type: boolean}
        author: {type: string}
        author_id: {type: string}
        on_behalf_of: {type: string, description: "The user for whom a delegate token proposed it, or who started a job; else empty."}
        approver: {type: string, nullable: true, description: "Null until it is approved, and for a scheduled change that needs no approval."}
        approver_id: {type: string, nullable: true}
        apply_id: {type: string, nullable: true, description: Null until it has started.}
        not_before: {type: string, format: date-time, nullable: true}
        not_after: {type: string, format: date-time}
        created_at: {type: string, format: date-time}
        closed_at: {type: string, format: date-time, nullable: true}
    ProposalList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Proposal"}}
        next_cursor: {type: string}
    ApproveRequest:
      type: object
      additionalProperties: false
      required: [digest]
      properties:
        digest: {type: string, description: That of the proposal which you have read.}
        reason: {$ref: "#/components/schemas/Reason"}
    ReasonRequest:
      type: object
      additionalProperties: false
      properties:
        reason: {$ref: "#/components/schemas/Reason"}
    RolloutRequest:
      type: object
      additionalProperties: false
      required: [change]
      properties:
        change: {$ref: "#/components/schemas/PlanRequest"}
        selector: {type: string, description: "The labels of its racks, such as `env=prod`. Without it, every rack within the caller's reach. It may select 200."}
        racks: {type: array, items: {type: string}, description: "Only these of the selected racks, by name."}
        exclude: {type: array, items: {type: string}, description: "Selected racks to leave out, by name."}
        stages: {type: array, items: {$ref: "#/components/schemas/StageRequest"}, description: "Up to 20. The racks that no stage takes form the last."}
        max_parallel: {type: integer, description: "How many of its applies may be in progress at once. Without it, a whole stage."}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
    StageRequest:
      description: A stage has at most one of `racks`, `selector` and `count`. With none it takes the racks that are left.
      type: object
      additionalProperties: false
      properties:
        racks: {type: array, items: {type: string}}
        selector: {type: string}
        count: {type: integer, minimum: 1, description: "This many of the racks that change, by name.", x-go-type-skip-optional-pointer: false}
        soak: {type: string, description: "How long to wait after its last apply before its racks are checked, such as `10m`."}
    SkipRequest:
      type: object
      additionalProperties: false
      properties:
        rack: {type: string, description: "A rack that waits, has failed or is unhealthy. Without it, each that has failed or is unhealthy."}
        reason: {$ref: "#/components/schemas/Reason"}
    UndoRequest:
      type: object
      additionalProperties: false
      properties:
        exclude: {type: array, items: {type: string}, description: Racks to leave as they are.}
        trim: {type: boolean, description: "Also remove the nodes above the earlier minimums."}
        overwrite_drift: {$ref: "#/components/schemas/OverwriteDrift"}
        reason: {$ref: "#/components/schemas/Reason"}
        confirm: {$ref: "#/components/schemas/Confirm"}
        risk_digest: {$ref: "#/components/schemas/RiskDigest"}
    RolloutStatus:
      description: "`pending` waits for a second person. A failure makes it `paused`. The last two are final."
      type: string
      enum: [pending, running, paused, succeeded, cancelled]
    RolloutRackStatus:
      description: "An `unchanged` rack needed no apply. A `failed` one could not start, or its apply did not succeed."
      type: string
      enum: [waiting, running, rolling_back, succeeded, unchanged, failed, unhealthy, skipped, cancelled]
    RolloutStage:
      type: object
      additionalProperties: false
      required: [soak]
      properties:
        soak: {type: string}
    RolloutRack:
      type: object
      additionalProperties: false
      required: [rack, stage, status, detail, apply_id]
      properties:
        rack: {type: string}
        stage: {type: integer, description: "From 1."}
        status: {$ref: "#/components/schemas/RolloutRackStatus"}
        detail: {type: string, description: "What it waits for, or what went wrong."}
        apply_id: {type: string, nullable: true, description: "That of its latest attempt."}
    Rollout:
      description: One change of many racks, in stages.
      type: object
      additionalProperties: false
      required: [id, kind, title, status, detail, digest, selector, stages, stage, soak_until, max_parallel, racks, undoes, reason, author, author_id, on_behalf_of, approver, approver_id, created_at, ended_at]
      properties:
        id: {type: string}
        kind: {$ref: "#/components/schemas/ApplyKind"}
        title: {type: string, description: "What it does, with no values."}
        status: {$ref: "#/components/schemas/RolloutStatus"}
        detail: {type: string, description: "What it waits for, or why it stopped."}
        digest: {type: string, description: "It stands for each rack's stage, values and risks, the pace and the reason."}
        selector: {type: string}
        stages: {type: array, items: {$ref: "#/components/schemas/RolloutStage"}}
        stage: {type: integer, description: "The one that it has reached, from 1."}
        soak_until: {type: string, format: date-time, nullable: true, description: "Null until every rack of that stage is done."}
        max_parallel: {type: integer, description: "0 is a whole stage."}
        racks: {type: array, items: {$ref: "#/components/schemas/RolloutRack"}}
        undoes: {type: string, nullable: true, description: "The id of the rollout that it undoes."}
        reason: {type: string}
        author: {type: string}
        author_id: {type: string}
        on_behalf_of: {type: string}
        approver: {type: string, nullable: true}
        approver_id: {type: string, nullable: true}
        created_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time, nullable: true}
    RolloutList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Rollout"}}
        next_cursor: {type: string}
    RackPlan:
      type: object
      additionalProperties: false
      required: [rack, stage, unchanged, plan]
      properties:
        rack: {type: string}
        stage: {type: integer}
        unchanged: {type: boolean, description: "It has the values already, and gets no apply."}
        plan: {$ref: "#/components/schemas/Plan"}
    RolloutPlan:
      description: Each rack's plan, and their totals. A risk or a blocker names its rack, and the warnings of one code are merged.
      type: object
      additionalProperties: false
      required: [title, racks, stages, max_parallel, nodes_added, nodes_replaced, nodes_removed, warnings, blockers, risks, risk_digest, needs_confirmation, needs_reason, needs_approval]
      properties:
        title: {type: string}
        racks: {type: array, items: {$ref: "#/components/schemas/RackPlan"}}
        stages: {type: array, items: {$ref: "#/components/schemas/RolloutStage"}}
        max_parallel: {type: integer}
        nodes_added: {type: integer}
        nodes_replaced: {type: integer}
        nodes_removed: {type: integer}
        cost: {$ref: "#/components/schemas/Cost"}
        warnings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        blockers: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        risks: {type: array, items: {$ref: "#/components/schemas/Risk"}}
        risk_digest: {type: string, description: "Send it with the rollout to confirm `risks`."}
        needs_confirmation: {type: boolean}
        needs_reason: {type: boolean}
        needs_approval: {type: boolean}
    FleetEvent:
      description: Something that has happened in the fleet.
      type: object
      additionalProperties: false
      required: [id, seq, type, time, rack, data]
      properties:
        id: {type: string, description: "It never changes, and is a webhook's `webhook-id`."}
        seq: {type: integer, format: int64, description: "0 for a test event."}
        type: {type: string, description: "Such as `apply.rolled_back`. Later releases may add more."}
        time: {type: string, format: date-time}
        rack: {type: string, description: "Empty for a rollout, and for a freeze."}
        data: {$ref: "#/components/schemas/EventData"}
    EventData:
      type: object
      additionalProperties: false
      required: [message]
      properties:
        message: {type: string, description: "What happened, with its cause."}
        apply_id: {type: string}
        proposal_id: {type: string}
        rollout_id: {type: string}
        actor: {type: string}
        reason: {type: string}
        error_code: {type: string}
    FleetEventList:
      type: object
      additionalProperties: false
      required: [items, next_cursor, last_seq]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/FleetEvent"}}
        next_cursor: {type: string}
        last_seq: {type: integer, format: int64, description: "The next request's `after`. It moves on even while no event is within the caller's reach."}
    WebhookFormat:
      type: string
      enum: [standard, slack]
    CreateWebhookRequest:
      type: object
      additionalProperties: false
      required: [name, url]
      properties:
        name: {type: string}
        url: {type: string, description: "Where events are posted. It is a secret, and is never shown again."}
        format: {$ref: "#/components/schemas/WebhookFormat"}
        types: {type: array, items: {type: string}, description: "Types of event, in which * stands for any text. All if omitted."}
        selector: {type: string, description: "The labels of the racks to hear of. Every rack if omitted."}
        console_url: {type: string, description: "Where links lead. If omitted, the `url` of the sign-in settings, or else the address of this request."}
        reason: {$ref: "#/components/schemas/Reason"}
    Webhook:
      type: object
      additionalProperties: false
      required: [name, format, types, selector, console_url, disabled, created_by, created_at]
      properties:
        name: {type: string}
        format: {$ref: "#/components/schemas/WebhookFormat"}
        types: {type: array, items: {type: string}}
        selector: {type: string}
        console_url: {type: string}
        disabled: {type: boolean, description: "Its receiver has answered 410."}
        created_by: {type: string}
        created_at: {type: string, format: date-time}
        secret: {type: string, description: "The key of its signatures. Only the reply to its creation has it."}
    WebhookList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Webhook"}}
        next_cursor: {type: string}
    DeliveryStatus:
      type: string
      enum: [pending, delivered, failed]
    Delivery:
      description: One event on its way to one webhook.
      type: object
      additionalProperties: false
      required: [id, event, status, attempts, response_status, error, created_at, attempted_at, next_attempt_at]
      properties:
        id: {type: integer, format: int64}
        event: {$ref: "#/components/schemas/FleetEvent"}
        status: {$ref: "#/components/schemas/DeliveryStatus"}
        attempts: {type: integer}
        response_status: {type: integer, description: "Of the last attempt; 0 if no answer came."}
        error: {type: string, description: "Why the last attempt failed."}
        created_at: {type: string, format: date-time}
        attempted_at: {type: string, format: date-time, nullable: true}
        next_attempt_at: {type: string, format: date-time, nullable: true}
    DeliveryList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Delivery"}}
        next_cursor: {type: string}
    CreateFreezeRequest:
      description: A freeze has `until`, or else `schedule`, `duration` and `time_zone`.
      type: object
      additionalProperties: false
      required: [name, reason]
      properties:
        name: {type: string, example: year-end}
        selector: {type: string, description: "The labels of the racks that it covers, such as `env=prod`. Every rack if omitted."}
        reason: {$ref: "#/components/schemas/Reason"}
        from: {type: string, description: "RFC 3339, or a date or a time such as `2026-12-24 18:00` in `time_zone`. Now if omitted."}
        until: {type: string, description: In the same forms. A date includes that day.}
        schedule: {type: string, description: Five cron fields that say when it begins., example: 0 17 * * fri}
        duration: {type: string, description: "How long it lasts on the zone's clocks, from `1m` to `366d`.", example: 63h}
        time_zone: {$ref: "#/components/schemas/TimeZone"}
    Freeze:
      description: It stops applies from starting on the racks that it selects.
      type: object
      additionalProperties: false
      required: [name, selector, reason, from, until, schedule, duration, time_zone, in_force, starts_at, ends_at, created_by, created_at]
      properties:
        name: {type: string}
        selector: {type: string, description: Empty selects every rack.}
        reason: {type: string}
        from: {type: string, format: date-time, nullable: true, description: Null if it recurs.}
        until: {type: string, format: date-time, nullable: true, description: The first instant after it. Null if it recurs.}
        schedule: {type: string, description: Empty unless it recurs.}
        duration: {type: string, description: Empty unless it recurs.}
        time_zone: {type: string}
        in_force: {type: boolean}
        starts_at: {type: string, format: date-time, nullable: true, description: When it next begins. Null while it is in force.}
        ends_at: {type: string, format: date-time, nullable: true, description: When it next ends. Null if no end is in sight.}
        created_by: {type: string}
        created_at: {type: string, format: date-time}
    FreezeList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Freeze"}}
        next_cursor: {type: string}

    GroupRole:
      description: What a node group is for. rackd lists `other` groups and leaves them alone.
      type: string
      enum: [system, build, additional, other]
    NodeGroup:
      description: An EKS managed node group.
      type: object
      additionalProperties: false
      required: [name, kind, zone, status, capacity_type, instance_type, disk, min, desired, max, nodes, ready, retiring, labels, taints, issues]
      properties:
        name: {type: string}
        kind: {$ref: "#/components/schemas/GroupRole"}
        zone: {type: string, description: Empty for an `additional` or `other` group.}
        status: {type: string, description: "EKS's status, such as `ACTIVE` or `DEGRADED`."}
        capacity_type: {type: string, description: "`ON_DEMAND` or `SPOT`."}
        instance_type: {type: string}
        disk: {type: integer, description: The root disk in GiB.}
        min: {type: integer}
        desired: {type: integer}
        max: {type: integer}
        nodes: {type: integer, description: The nodes that Kubernetes knows.}
        ready: {type: integer, description: Those that are Ready and schedulable.}
        retiring: {type: boolean, description: An apply has begun to remove it.}
        kubernetes_version: {type: string, description: Empty if EKS does not report it., x-omitempty: false, x-omitzero: false}
        release_version: {type: string, description: The release of the image that its nodes run., x-omitempty: false, x-omitzero: false}
        latest_release: {type: string, description: "The newest release for its image and Kubernetes version. Empty for a custom image, or if it cannot be read.", x-omitempty: false, x-omitzero: false}
        subnets: {type: array, items: {type: string}, x-omitempty: false, x-omitzero: false}
        node_role_arn: {type: string, description: The IAM role of its nodes., x-omitempty: false, x-omitzero: false}
        labels: {type: object, additionalProperties: {type: string}}
        taints: {type: array, items: {type: string}, description: "Each as `key[=value]:Effect`."}
        issues: {type: array, items: {$ref: "#/components/schemas/Issue"}}
    Issue:
      description: A problem that EKS reports.
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code: {type: string}
        message: {type: string}
    NodeGroupList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/NodeGroup"}}
        next_cursor: {type: string}
    Pool:
      description: A Karpenter NodePool and its nodes.
      type: object
      additionalProperties: false
      required: [name, ready, nodes, ready_nodes, nodes_to_replace, limits]
      properties:
        name: {type: string}
        ready: {type: boolean, description: Karpenter can start nodes for it. False too for a pool that is gone while its nodes remain.}
        nodes: {type: integer, description: The nodes that Kubernetes knows.}
        ready_nodes: {type: integer, description: Those that are Ready.}
        nodes_to_replace: {type: integer, nullable: true, description: The nodes that Karpenter has found to be drifted and has not removed yet. Null if rackd may not list NodeClaims.}
        limits: {type: array, items: {$ref: "#/components/schemas/LimitUse"}}
    LimitUse:
      description: How much of one limit a pool's nodes take.
      type: object
      additionalProperties: false
      required: [resource, used, limit, percent]
      properties:
        resource: {type: string, example: cpu}
        used: {type: string, description: "A Kubernetes quantity, such as `12` or `28.4Gi`."}
        limit: {type: string, description: A Kubernetes quantity.}
        percent: {type: integer, description: "`used` as a share of `limit`. It can exceed 100."}
    PoolList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Pool"}}
        next_cursor: {type: string}
    Manifest:
      description: A Kubernetes object.
      type: object
      additionalProperties: true
    ManifestList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Manifest"}}
        next_cursor: {type: string}
    Drift:
      type: object
      additionalProperties: false
      required: [differences, surplus, nodes]
      properties:
        differences: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        surplus: {type: array, items: {$ref: "#/components/schemas/Surplus"}}
        nodes: {type: integer, description: Every node of the cluster.}
    CheckStatus:
      description: "`unknown` is what cannot be found out without changing something."
      type: string
      enum: [ok, failed, unknown]
    Check:
      description: One thing that rackd needs of a cluster or its account.
      type: object
      additionalProperties: false
      required: [name, status, message, remedy]
      properties:
        name: {type: string}
        status: {$ref: "#/components/schemas/CheckStatus"}
        message: {type: string}
        remedy: {type: string, description: Empty if there is nothing to do.}
    CheckList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Check"}}
        next_cursor: {type: string}
    Difference:
      description: One field that the cluster has otherwise than the stored values say.
      type: object
      additionalProperties: false
      required: [resource, field, want, live]
      properties:
        resource: {type: string, example: NodePool/workload}
        field: {type: string}
        want: {type: string}
        live: {type: string}
    Surplus:
      description: A group that runs more nodes than its minimum, which is not drift.
      type: object
      additionalProperties: false
      required: [group, minimum, desired]
      properties:
        group: {type: string}
        minimum: {type: integer}
        desired: {type: integer}
        running: {type: integer, description: "The nodes that have joined the cluster. The rest of `desired` are pending.", x-go-type-skip-optional-pointer: false}
        trimmable: {type: boolean, description: A trim would remove nodes from it., x-omitempty: false, x-omitzero: false}

    Calendar:
      description: How many nodes Karpenter may disrupt at once, over one week. A plan has one when the change alters a pool's budgets.
      type: object
      additionalProperties: false
      x-go-type-skip-optional-pointer: false
      required: [time_zone, from, until, pools, not_held_back]
      properties:
        time_zone: {type: string}
        from: {type: string, format: date-time}
        until: {type: string, format: date-time}
        pools: {type: array, items: {$ref: "#/components/schemas/PoolCalendar"}}
        not_held_back: {type: array, items: {type: string}, description: What budgets do not pace.}
    PoolCalendar:
      type: object
      additionalProperties: false
      required: [pool, nodes, reasons]
      properties:
        pool: {type: string}
        nodes: {type: integer, description: The base of percentages.}
        empty: {type: boolean, description: "In a plan, the pool has no nodes now, so `nodes` is 100 to show its budgets."}
        reasons: {type: array, items: {$ref: "#/components/schemas/ReasonCalendar"}}
    ReasonCalendar:
      type: object
      additionalProperties: false
      required: [reason, intervals]
      properties:
        reason: {type: string, description: "`Empty`, `Underutilized` or `Drifted`."}
        disabled: {type: string, description: "Why the pool never disrupts for this reason, whatever its budgets say."}
        intervals: {type: array, items: {$ref: "#/components/schemas/Interval"}}
    Interval:
      description: A stretch of time with one allowance. It includes its start and excludes its end.
      type: object
      additionalProperties: false
      required: [start, end, allowed, budget]
      properties:
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        allowed: {type: integer, nullable: true, description: The nodes that may go at once. Null is no cap.}
        budget: {type: string, description: "The deciding budget, in words."}
    DocumentRequest:
      type: object
      additionalProperties: false
      required: [document]
      properties:
        document: {type: string, description: YAML or JSON text.}
    Placement:
      type: object
      additionalProperties: false
      required: [workload, pools, warnings]
      properties:
        workload: {type: string, example: Deployment/web}
        pools: {type: array, items: {$ref: "#/components/schemas/PoolPlacement"}, description: In the order in which Karpenter tries them.}
        warnings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
    PoolPlacement:
      type: object
      additionalProperties: false
      required: [pool, instance_types]
      properties:
        pool: {type: string}
        instance_types: {type: array, items: {$ref: "#/components/schemas/Candidate"}, description: Cheapest first. Empty if the pool is ruled out.}
        ruled_out_by:
          description: The one requirement that excludes the pool.
          allOf: [{$ref: "#/components/schemas/Finding"}]
          x-go-type-skip-optional-pointer: false
    Candidate:
      description: An instance type that could run the pod.
      type: object
      additionalProperties: false
      required: [name, zones, capacity_types, price, overlays]
      properties:
        name: {type: string}
        zones: {type: array, items: {type: string}}
        capacity_types: {type: array, items: {type: string}}
        price: {type: number, format: double, nullable: true, description: "US dollars an hour, after overlays. Null if unknown."}
        overlays: {type: array, items: {type: string}, description: The overlays that apply to it.}
    Conversion:
      type: object
      additionalProperties: false
      required: [source, params, notes]
      properties:
        source: {type: string, description: The form that was recognised.}
        params: {$ref: "#/components/schemas/Values"}
        notes: {type: array, items: {$ref: "#/components/schemas/ConversionNote"}}
    ConversionNote:
      description: What became of one field.
      type: object
      additionalProperties: false
      required: [action, from, to, message]
      properties:
        action: {type: string, description: "`moved`, `defaulted` or `dropped`."}
        from: {type: string}
        to: {type: string}
        message: {type: string}

    HistoryKind:
      type: string
      enum: [import, set, rollback, revert, version]
    HistoryRow:
      description: One change of one value. A change that did not hold is followed by a `rollback` row with the same `apply_id`, whose actor is whoever cancelled, if someone did.
      type: object
      additionalProperties: false
      required: [rack, revision, param, old, new, kind, apply_id, apply_status, actor, actor_id, on_behalf_of, reason, time]
      properties:
        rack: {type: string}
        revision: {type: integer, format: int64}
        param: {type: string}
        old: {type: string, nullable: true, description: Null is unset.}
        new: {type: string, nullable: true, description: Null is unset.}
        kind: {$ref: "#/components/schemas/HistoryKind"}
        apply_id: {type: string, nullable: true, description: Null for the import at registration.}
        apply_status: {type: string, nullable: true, description: "Where that apply stands now, which shows whether the change held."}
        actor: {type: string, description: "The name of the token, the person or the job."}
        actor_id: {type: string, nullable: true, description: "The caller's id, which is never reused as a name can be. Null if a release that did not record it wrote this."}
        on_behalf_of: {type: string, description: "The user for whom a delegate token acted, or who started a job; else empty."}
        reason: {type: string}
        time: {type: string, format: date-time}
        proposal_id: {type: string, description: The proposal that it came from; else empty., x-omitempty: false, x-omitzero: false}
        rollout_id: {type: string, description: The rollout that it is part of; else empty., x-omitempty: false, x-omitzero: false}
        approver: {type: string, description: Who approved that proposal or rollout; else empty., x-omitempty: false, x-omitzero: false}
        approver_id: {type: string, description: The approver's id; else empty., x-omitempty: false, x-omitzero: false}
        overrode: {type: string, description: "The freezes that it started in, separated by commas; else empty.", x-omitempty: false, x-omitzero: false}
        confirmed:
          description: The risks that were confirmed. It is absent if there were none.
          type: array
          items: {$ref: "#/components/schemas/Risk"}
          x-go-type-skip-optional-pointer: false
        restored_revision: {type: integer, format: int64, description: The revision that a revert went back to. It is absent for other kinds.}
    HistoryList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/HistoryRow"}}
        next_cursor: {type: string}
    Diff:
      type: object
      additionalProperties: false
      required: [from, to, changes]
      properties:
        from: {$ref: "#/components/schemas/RackRevision"}
        to: {$ref: "#/components/schemas/RackRevision"}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
    RackRevision:
      type: object
      additionalProperties: false
      required: [rack, revision]
      properties:
        rack: {type: string}
        revision: {type: integer, format: int64}

    Role:
      description: |
        A viewer reads and plans. An auditor also reads the audit log, the tokens and user data. An operator is a viewer who
        changes values. An admin does all of that, and manages racks, tokens and freezes.
      type: string
      enum: [viewer, auditor, operator, admin]
    Identity:
      type: object
      additionalProperties: false
      required: [name, role, racks, delegate, on_behalf_of]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        racks: {type: array, items: {type: string}, description: Patterns of the racks that it reaches. Empty is every rack.}
        delegate: {type: boolean}
        on_behalf_of: {type: string, description: "The request's `X-Rackd-Actor`, or who started a job."}
        kind: {type: string, description: "`token`, `bootstrap`, `user` or `job`."}
        person: {type: string, description: Whom the caller counts as when a change needs a second person. It is absent for the bootstrap token.}
    CreateTokenRequest:
      type: object
      additionalProperties: false
      required: [name, role]
      properties:
        name: {type: string, description: It stands as the actor in history., example: ci-bot}
        role: {$ref: "#/components/schemas/Role"}
        racks: {type: array, items: {type: string}, description: "Patterns of the racks that it reaches, such as `staging-*`. Every rack if omitted."}
        delegate: {type: boolean, description: It may send `X-Rackd-Actor`.}
        expires_at: {type: string, description: "RFC 3339, or a date, through which it lasts. Never if omitted."}
    Token:
      type: object
      additionalProperties: false
      required: [id, name, role, racks, delegate, created_by, created_at, expires_at, revoked_at]
      properties:
        id: {type: string}
        name: {type: string, description: Unique among the tokens that are not revoked.}
        created_by: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        racks: {type: array, items: {type: string}, description: Patterns of the racks that it reaches. Empty is every rack.}
        delegate: {type: boolean}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time, nullable: true}
        revoked_at: {type: string, format: date-time, nullable: true}
        last_used_at: {type: string, format: date-time, nullable: true, description: "Its last use, to the minute. Null if none is recorded.", x-omitempty: false, x-omitzero: false}
        person: {type: string, description: "Whom it counts as when a change needs a second person: the id of a user, a repository or a token. It is absent for the bootstrap token."}
        token: {type: string, description: The secret. Only in the reply to its creation or rotation.}
    TokenList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Token"}}
        next_cursor: {type: string}
    RotateRequest:
      type: object
      additionalProperties: false
      properties:
        grace: {type: string, description: "How long the earlier secrets go on working, such as `1h` or `7d`; `30d` at most. Not at all if omitted."}
        reason: {$ref: "#/components/schemas/Reason"}
    RevokeRequest:
      type: object
      additionalProperties: false
      properties:
        cancel: {type: boolean, description: "Also cancel its applies, and withdraw its proposals."}
        reason: {$ref: "#/components/schemas/Reason"}
    Revocation:
      type: object
      additionalProperties: false
      required: [token, unfinished, more]
      properties:
        token: {$ref: "#/components/schemas/Token"}
        unfinished: {type: array, items: {$ref: "#/components/schemas/UnfinishedWork"}}
        more: {type: boolean, description: "The list stops at 1,000 applies or proposals."}
    UnfinishedWork:
      description: An apply or a rollout that had not ended, or a proposal that was open.
      type: object
      additionalProperties: false
      required: [rack, kind, status, cancelled]
      properties:
        apply_id: {type: string}
        proposal_id: {type: string}
        rollout_id: {type: string}
        rack: {type: string, description: Empty for a rollout.}
        kind: {$ref: "#/components/schemas/ApplyKind"}
        status: {type: string}
        cancelled: {type: boolean, description: Someone has cancelled or withdrawn it.}
        refusal: {type: string, description: Why it could not be cancelled.}
    ExchangeRequest:
      type: object
      additionalProperties: false
      required: [token]
      properties:
        token: {type: string, description: "The job's OIDC token, with rackd's URL as its audience."}
    Session:
      type: object
      additionalProperties: false
      required: [token, expires_at, name, role, racks]
      properties:
        token: {type: string}
        expires_at: {type: string, format: date-time}
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        racks: {type: array, items: {type: string}}
    Login:
      type: object
      additionalProperties: false
      required: [code, token, expires_at]
      properties:
        code: {type: string, example: WDJB-MJHT}
        token: {type: string}
        expires_at: {type: string, format: date-time, description: When the code can no longer be confirmed.}
    EndSessionsRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, description: A name or an id as history shows it.}
        reason: {$ref: "#/components/schemas/Reason"}
    EndedSessions:
      type: object
      additionalProperties: false
      required: [ended]
      properties:
        ended: {type: integer}
    AuditEntry:
      type: object
      additionalProperties: false
      required: [time, action, outcome, code, actor, actor_id, on_behalf_of, rack, target, detail]
      properties:
        time: {type: string, format: date-time}
        action: {type: string, description: "What was done or attempted, such as `rack.register`, `params.set`, `apply.cancel` or `token.create`."}
        outcome: {type: string, description: "`accepted` or `refused`."}
        code: {type: string, description: The code of the refusal; else empty.}
        target: {type: string, description: "The id of an apply or a proposal, or the name of a token or a freeze; else empty."}
        actor: {type: string, description: "The name of the token, the person or the job."}
        actor_id: {type: string, nullable: true, description: "The caller's id, which is never reused as a name can be. Null if a release that did not record it wrote this."}
        on_behalf_of: {type: string, description: "The user for whom a delegate token acted, or who started a job; else empty."}
        rack: {type: string, description: Empty if it concerns no rack.}
        detail: {type: string}
        reason: {type: string, description: The reason that the actor gave; else empty., x-omitempty: false, x-omitzero: false}
    AuditList:
      type: object
      additionalProperties: false
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
        next_cursor: {type: string}
