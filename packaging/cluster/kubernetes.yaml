# Lends spare GPUs to a lull project, one for each pod: see docs/clusters.md.
#
#   kubectl create secret generic lull --from-file=link=lull.link
#   kubectl apply --filename kubernetes.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: lull
value: -100
preemptionPolicy: Never
description: Below any pod of the usual priority, so that those take its GPU.
---
# A round begins every quarter of an hour, unless the last is still at work. With no work its pods
# end, and leave the GPUs free.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lull
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      parallelism: 4 # the most GPUs to lend
      backoffLimit: 4
      podFailurePolicy: # to be preempted is no failure
        rules:
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
      template:
        spec:
          priorityClassName: lull
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          automountServiceAccountToken: false
          enableServiceLinks: false
          tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            fsGroup: 65534
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: agent
              image: lull-agent # from the Containerfile; put your registry before it
              args: ["--time-limit=4h", "--exit-without-work=2m"]
              env:
                - name: LULL_LINK
                  value: /secret/link
              resources:
                requests:
                  cpu: 250m
                  memory: 1Gi
                limits:
                  memory: 4Gi
                  nvidia.com/gpu: 1
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: link
                  mountPath: /secret
                  readOnly: true
                - name: scratch
                  mountPath: /tmp
          volumes:
            - name: link
              secret:
                secretName: lull
                defaultMode: 0440
            - name: scratch
              emptyDir:
                sizeLimit: 24Gi # above the agent's disk_megabytes
