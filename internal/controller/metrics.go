package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

type metrics struct {
	registry                           *prometheus.Registry
	passes, steps, failovers           *prometheus.CounterVec
	leader, paused, holds, unwell      prometheus.Gauge
	lastPass, lastBackup, certificates prometheus.Gauge
}

func newMetrics(requests func() int64) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Namespace: "atoll", Name: name, Help: help})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: "atoll", Name: name, Help: help}, append(labels, "result"))
	}
	factory.NewCounterFunc(prometheus.CounterOpts{Namespace: "atoll", Name: "cloud_requests_total", Help: "Requests to the clouds' APIs."}, func() float64 { return float64(requests()) })
	return &metrics{
		registry:     registry,
		passes:       counter("passes_total", "Passes of the planner. One that ends on a hold has failed."),
		steps:        counter("steps_total", "Steps that have ended.", "kind", "action"),
		failovers:    counter("failovers_total", "Addresses and names that were led away from a failed machine."),
		leader:       gauge("leader", "1 on the controller that leads."),
		paused:       gauge("paused", "1 while the controller is paused."),
		holds:        gauge("holds", "Things that the planner waits for."),
		unwell:       gauge("machines_unwell", "Machines that are stopped, silent or not Ready."),
		lastPass:     gauge("last_pass_timestamp_seconds", "When the last pass ended."),
		lastBackup:   gauge("last_backup_timestamp_seconds", "When the last backup in the S3 targets was taken."),
		certificates: gauge("certificate_expiry_timestamp_seconds", "When the first certificate expires."),
	}
}

// serve listens on all addresses. The firewall lets in the mesh and pods alone.
func (m *metrics) serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Addr: fmt.Sprint(":", nodedoc.MetricsPort), Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the metrics: %w; stop the program that has the port", err)
	}
	return nil
}

func resultOf(err error) string {
	if err != nil {
		return "failed"
	}
	return "done"
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
