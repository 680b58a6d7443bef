overlay: 1.0.0
info:
  title: Adjustments for the Go client
  version: "1"
actions:
  - description: A generated client sends every parameter that is not a nil pointer, zero values included.
    target: $..[?(@.in == 'query' || @.in == 'header')]
    update:
      x-go-type-skip-optional-pointer: false
  - description: Null differs from the zero value.
    target: $..[?(@.nullable == true)]
    update:
      x-go-type-skip-optional-pointer: false
  - description: A parameter's value is any Go value, and nil is null.
    target: $.components.schemas.TypedValues
    update:
      x-go-type: map[string]any
  - description: PlanChange was released with no parameters. ForWrite sends this header.
    target: $.paths['/v1/racks/{rack}/plan'].post.parameters
    remove: true
