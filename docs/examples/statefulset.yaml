# Three voters on Kubernetes. They need the image of the Dockerfile beside this
# file, and a Secret named rangestore; see docs/install.md.

# The names by which members find each other. No member is ready before it has
# found the others, so the names must resolve before it is.
apiVersion: v1
kind: Service
metadata:
  name: rangestore-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: rangestore}
  ports:
    - {name: peer, port: 7422}
---
# For clients: the members that are ready.
apiVersion: v1
kind: Service
metadata:
  name: rangestore
spec:
  selector: {app: rangestore}
  ports:
    - {name: client, port: 7420}
    - {name: https, port: 7421}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rangestore
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: rangestore}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rangestore
spec:
  serviceName: rangestore-peers
  replicas: 3 # further ones are learners
  # Started in order, the first pod would wait for ever for a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: rangestore}
  template:
    metadata:
      labels: {app: rangestore}
    spec:
      # The Service would set RANGESTORE_PORT, which the program takes for a flag.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: rangestore}
      containers:
        - name: rangestore
          image: rangestore:latest # replace with the one that you pushed
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          args:
            - serve
            - --dir=/data
            - --name=$(POD_NAME)
            - --client-addr=0.0.0.0:7420
            - --http-addr=0.0.0.0:7421
            - --peer-addr=0.0.0.0:7422
            - --advertise=$(POD_NAME).rangestore-peers:7422
            - --join=rangestore-0.rangestore-peers:7422,rangestore-1.rangestore-peers:7422,rangestore-2.rangestore-peers:7422
            - --expect=3
            - --secret-file=/etc/rangestore/cluster.secret
            - --tls-cert=/etc/rangestore/node.crt
            - --tls-key=/etc/rangestore/node.key
          ports:
            - {name: client, containerPort: 7420}
            - {name: https, containerPort: 7421}
            - {name: peer, containerPort: 7422}
          # /healthz needs no quorum, so losing one restarts nobody.
          startupProbe:
            httpGet: {scheme: HTTPS, port: 7421, path: /healthz}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 7421, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 7421, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /etc/rangestore, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: rangestore, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
