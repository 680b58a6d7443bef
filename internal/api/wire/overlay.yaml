overlay: 1.0.0
info:
  title: Adjustments for the server
  version: "1"
actions:
  - description: Null differs from the zero value.
    target: $..[?(@.nullable == true)]
    update:
      x-go-type-skip-optional-pointer: false
  - description: A read of the past has no ETag, rather than an empty one.
    target: $..headers.ETag.schema
    update:
      x-go-type-skip-optional-pointer: false
  - description: An empty digest is refused, while an absent one is not.
    target: $.components.schemas.RiskDigest
    update:
      x-go-type-skip-optional-pointer: false
