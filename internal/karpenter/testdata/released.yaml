apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: workload
spec:
  amiSelectorTerms:
  - alias: al2023@latest
  blockDeviceMappings:
  - deviceName: /dev/xvda
    ebs:
      encrypted: true
      iops: 4000
      volumeSize: 80Gi
      volumeType: io2
  metadataOptions:
    httpEndpoint: enabled
    httpPutResponseHopLimit: 3
    httpTokens: optional
  role: my-rack-karpenter-nodes
  securityGroupSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  subnetSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  tags:
    Name: my-rack/karpenter/workload
    Rack: my-rack
    team: web
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: build
spec:
  amiSelectorTerms:
  - alias: al2023@latest
  blockDeviceMappings:
  - deviceName: /dev/xvda
    ebs:
      encrypted: false
      volumeSize: 50Gi
      volumeType: gp3
  metadataOptions:
    httpEndpoint: enabled
    httpPutResponseHopLimit: 3
    httpTokens: optional
  role: my-rack-karpenter-nodes
  securityGroupSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  subnetSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  tags:
    Name: my-rack/karpenter/build
    Rack: my-rack
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: gpu
spec:
  amiSelectorTerms:
  - alias: al2023@latest
  blockDeviceMappings:
  - deviceName: /dev/xvda
    ebs:
      encrypted: false
      volumeSize: 200Gi
      volumeType: gp3
  metadataOptions:
    httpEndpoint: enabled
    httpPutResponseHopLimit: 3
    httpTokens: optional
  role: my-rack-karpenter-nodes
  securityGroupSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  subnetSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  tags:
    Name: my-rack/karpenter/gpu
    Rack: my-rack
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: io
spec:
  amiSelectorTerms:
  - alias: al2023@latest
  blockDeviceMappings:
  - deviceName: /dev/xvda
    ebs:
      encrypted: false
      iops: 4000
      volumeSize: 50Gi
      volumeType: io1
  metadataOptions:
    httpEndpoint: enabled
    httpPutResponseHopLimit: 3
    httpTokens: optional
  role: my-rack-karpenter-nodes
  securityGroupSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  subnetSelectorTerms:
  - tags:
      karpenter.sh/discovery: my-rack
  tags:
    Name: my-rack/karpenter/io
    Rack: my-rack
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: workload
spec:
  disruption:
    budgets:
    - nodes: 10%
    consolidateAfter: 30s
    consolidationPolicy: WhenEmptyOrUnderutilized
  limits:
    cpu: "100"
    memory: 400Gi
  template:
    metadata:
      labels:
        convox.io/nodepool: workload
    spec:
      expireAfter: 168h
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: workload
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: kubernetes.io/arch
        operator: In
        values:
        - amd64
      - key: karpenter.k8s.aws/instance-family
        operator: In
        values:
        - c6i
        - m6i
  weight: 5
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: build
spec:
  disruption:
    budgets:
    - nodes: 10%
    consolidateAfter: 60s
    consolidationPolicy: WhenEmpty
  limits:
    cpu: "32"
    memory: 256Gi
  template:
    metadata:
      labels:
        convox-build: "true"
        convox.io/nodepool: build
        team: ci
    spec:
      expireAfter: 168h
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: build
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: kubernetes.io/arch
        operator: In
        values:
        - amd64
      - key: karpenter.k8s.aws/instance-family
        operator: In
        values:
        - c6i
        - m6i
      taints:
      - effect: NoSchedule
        key: dedicated
        value: build
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: gpu
spec:
  disruption:
    budgets:
    - nodes: 10%
    consolidateAfter: 30s
    consolidationPolicy: WhenEmptyOrUnderutilized
  limits:
    cpu: "100"
    memory: 400Gi
  template:
    metadata:
      labels:
        a: b
        convox.io/nodepool: gpu
    spec:
      expireAfter: 720h
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: gpu
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: kubernetes.io/arch
        operator: In
        values:
        - amd64
      taints:
      - effect: NoSchedule
        key: dedicated-node
        value: gpu
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  labels:
    app.kubernetes.io/managed-by: rackd
  name: io
spec:
  disruption:
    budgets:
    - nodes: 10%
    consolidateAfter: 30s
    consolidationPolicy: WhenEmptyOrUnderutilized
  limits:
    cpu: "100"
    memory: 400Gi
  template:
    metadata:
      labels:
        convox.io/nodepool: io
    spec:
      expireAfter: 24h
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: io
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: kubernetes.io/arch
        operator: In
        values:
        - amd64
