# A canary step that waits for streameval's verdict. It needs Argo Rollouts 1.8 or later.
#
#   steps:
#     - setWeight: 5
#     - analysis:
#         templates: [{templateName: streameval}]
#         args: [{name: model, value: fraud}, {name: champion, value: v1}, {name: candidate, value: v2}]
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: streameval
spec:
  args:
    - name: model
    - name: champion
    - name: candidate
    - name: prometheus
      value: http://prometheus-operated:9090
  metrics:
    - name: verdict
      interval: 5m
      count: 2016
      successCondition: result[0] == 1
      failureCondition: result[0] == -1
      consecutiveSuccessLimit: 1
      failureLimit: 0
      # After a week with no verdict, the rollout pauses for a person to decide.
      inconclusiveLimit: 2015
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          # -1 if any replica says worse; else 1 if one says better or equivalent; else 0.
          query: |
            -max(streameval_comparison_verdict{model="{{args.model}}", champion="{{args.champion}}", candidate="{{args.candidate}}", verdict="worse"} == 1)
            or max(streameval_comparison_verdict{model="{{args.model}}", champion="{{args.champion}}", candidate="{{args.candidate}}", verdict=~"better|equivalent"})
            or vector(0)
