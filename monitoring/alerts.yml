# Alert rules for cachefence's metrics. List this file under `rule_files` in prometheus.yml.
groups:
  - name: cachefence
    rules:
      - alert: CachefenceStoreDown
        expr: cachefence_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot reach Redis, so its reads go to the source.'

      - alert: CachefenceInvalidationBacklog
        expr: cachefence_backlog > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} holds undelivered invalidations. Others may serve old values.'

      - alert: CachefenceInvalidationsFailing
        expr: sum by (job) (increase(cachefence_unconfirmed_changes_total[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Changes could not be confirmed by the whole fleet.

      - alert: CachefenceRefreshFailing
        expr: sum by (job, cache) (increase(cachefence_changes_total{action=~"refresh.*", outcome="failed"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'A refresh of {{ $labels.cache }} failed.'

      - alert: CachefenceScheduleFailing
        # A schedule's series begins with its first failure, which `increase` alone would miss.
        expr: |
          increase(cachefence_schedule_runs_total{outcome="failed"}[15m]) > 0
          or (cachefence_schedule_runs_total{outcome="failed"} > 0
            unless cachefence_schedule_runs_total{outcome="failed"} offset 15m)
        labels: { severity: warning }
        annotations:
          summary: 'The schedule {{ $labels.schedule }} failed.'

      - alert: CachefenceHitRateDrop
        expr: |
          job_cache:cachefence_misses:rate5m / (job_cache:cachefence_reads:rate5m > 1)
          - sum_over_time(job_cache:cachefence_misses:rate5m[1h] offset 15m)
            / sum_over_time(job_cache:cachefence_reads:rate5m[1h] offset 15m)
          > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The hit rate of {{ $labels.cache }} is over 20 points below that of the hour before.'

      - alert: CachefenceLoadsFailing
        expr: |
          sum by (job, cache) (rate(cachefence_load_errors_total[5m]))
          / sum by (job, cache) (rate(cachefence_loads_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Over 5% of the loads of {{ $labels.cache }} fail.'

      - alert: CachefenceValueTooLarge
        expr: sum by (job, cache) (increase(cachefence_oversized_values_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Values of {{ $labels.cache }} are over 1 MB, so each read loads them anew.'

      - alert: CachefenceSlowMember
        expr: sum by (job) (increase(cachefence_slow_members_total[10m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Changes keep waiting out a lease for an instance that is frozen or cut off.

      - alert: CachefenceRedisLostWrites
        expr: max by (job) (increase(cachefence_resets_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Redis restarted, failed over or was flushed. The cache is filling anew.

      - alert: CachefenceVerifyMismatch
        expr: sum by (job, cache) (increase(cachefence_verify_mismatches_total[30m])) > 0
        labels: { severity: critical }
        annotations:
          summary: 'Entries of {{ $labels.cache }} differ from the source. Some write does not invalidate them.'

      - alert: CachefenceFeedLag
        expr: max by (job, feed) (cachefence_feed_lag_seconds) > 10
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'The feed {{ $labels.feed }} is over 10 s behind.'

      - alert: CachefenceFeedDown
        expr: max by (job, feed) (cachefence_feed_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'No instance is following {{ $labels.feed }}.'

      - alert: CachefenceSlotGrowing
        expr: max by (job, feed) (cachefence_feed_slot_bytes) > 1e9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'PostgreSQL keeps over 1 GB of WAL for {{ $labels.feed }}, which can fill its disk.'

  - name: cachefence-rates
    rules:
      - record: job_cache:cachefence_misses:rate5m
        expr: sum by (job, cache) (rate(cachefence_misses_total[5m]))

      - record: job_cache:cachefence_reads:rate5m
        expr: |
          sum by (job, cache) (rate(cachefence_hits_total[5m])) + sum by (job, cache) (rate(cachefence_misses_total[5m]))
