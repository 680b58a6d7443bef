package: wire
output: wire.gen.go
generate:
  models: true
  chi-server: true
  strict-server: true
compatibility:
  always-prefix-enum-values: true
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
  additional-initialisms: [ARN]
  prefer-skip-optional-pointer: true
  prefer-skip-optional-pointer-with-omitzero: true
  exclude-schemas: [TypedValues]
  overlay:
    path: overlay.yaml
