# Two web servers on one store. One of them keeps the workers' Deployments. See docs/reference/several-machines.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidemark
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tidemark
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tidemark
        app.kubernetes.io/component: server
    spec:
      serviceAccountName: tidemark
      # The Service below would otherwise set TIDEMARK_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: &image tidemark:0.1.0
          command: [tidemark, serve, --launcher=kubernetes]
          env:
            - name: TIDEMARK_WORKER_IMAGE
              value: *image
            - name: TIDEMARK_HOST
              value: 0.0.0.0
            # Add the name of your ingress.
            - name: TIDEMARK_ALLOW_HOST
              value: tidemark
            - name: TIDEMARK_DATA_DIR
              value: /tmp/tidemark
          # TIDEMARK_STORE_URL, TIDEMARK_SECRET_KEY and TIDEMARK_TOKEN
          envFrom:
            - secretRef:
                name: tidemark
          ports:
            - name: http
              containerPort: 4000
          startupProbe:
            tcpSocket:
              port: http
            periodSeconds: 2
            failureThreshold: 60
          # Not /api/health, which fails while the store is down: a restart would not mend that.
          livenessProbe:
            tcpSocket:
              port: http
          readinessProbe:
            httpGet:
              path: /api/health
              port: http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 384Mi
            limits:
              cpu: "2"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tidemark
spec:
  selector:
    app.kubernetes.io/name: tidemark
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 4000
      targetPort: http
