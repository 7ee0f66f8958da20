{{- if and .Values.runs.enabled .Values.runs.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ include "furrow.runsNamespace" . | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: furrow
      app.kubernetes.io/component: run
  policyTypes: [Ingress, Egress]
  egress:
    # At any address, since a cluster's resolver may be a pod, the node or the cloud's own.
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
          podSelector:
            matchLabels: {{- include "furrow.serverSelector" . | nindent 14 }}
      ports:
        - { protocol: TCP, port: 4141 }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 172.16.0.0/12
              - 192.168.0.0/16
              # Reserved, and often used inside clusters.
              - 100.64.0.0/10
              - 198.18.0.0/15
              - 240.0.0.0/4
              # Where clouds serve metadata and a node's credentials.
              - 169.254.0.0/16
              - 168.63.129.16/32
              - 192.0.0.0/24
        - ipBlock:
            cidr: ::/0
            except:
              - fc00::/7
              - fe80::/10
    {{- with .Values.runs.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
