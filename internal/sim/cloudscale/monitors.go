package cloudscale

import "cmp"

type monitor struct {
	meta
	Pool     ref    `json:"pool"`
	Balancer ref    `json:"load_balancer"`
	Type     string `json:"type"`
	monitorSettings
	pool *pool
}

type monitorSettings struct {
	DelayS   int          `json:"delay_s"`
	TimeoutS int          `json:"timeout_s"`
	Up       int          `json:"up_threshold"`
	Down     int          `json:"down_threshold"`
	HTTP     *monitorHTTP `json:"http"`
}

type monitorHTTP struct {
	Codes   []string `json:"expected_codes"`
	Method  string   `json:"method"`
	Path    string   `json:"url_path"`
	Version string   `json:"version"`
	Host    *string  `json:"host"`
}

type monitorChange struct {
	labels
	monitorSettings
}

type monitorRequest struct {
	monitorChange
	Pool string `json:"pool"`
	Type string `json:"type"`
}

func (c *cloud) monitorRoutes() {
	collection[*monitor, monitorRequest, monitorChange]{
		path: "/v1/load-balancers/health-monitors", all: func(p *project) *[]*monitor { return &p.monitors }, create: createMonitor,
		change: func(_ *call, m *monitor, req monitorChange) error {
			if req.HTTP != nil && m.HTTP != nil && cmp.Or(req.HTTP.Version, m.HTTP.Version) != m.HTTP.Version {
				return badField("http", "The version cannot be changed.")
			}
			return m.take(req.monitorSettings)
		},
		after: func(c *call, m *monitor) error { return m.pool.balancer.changed(c) },
	}.serve(c)
}

func (p *pool) monitor(c *call) *monitor {
	return cmp.Or(where(c.monitors, func(m *monitor) bool { return m.pool == p })...)
}

func createMonitor(c *call, m meta, req monitorRequest) (*monitor, error) {
	p, err := referred(c.pools, "pool", req.Pool)
	if err := cmp.Or(err, oneOf("type", req.Type, "ping", "tcp", "http", "https", "tls-hello", "udp-connect")); err != nil {
		return nil, err
	}
	if p.monitor(c) != nil {
		return nil, bad("The pool has a health monitor.")
	}
	made := &monitor{m, ref{&p.meta}, p.Balancer, req.Type, monitorSettings{2, 1, 2, 3, nil}, p}
	if req.Type == "http" || req.Type == "https" {
		made.HTTP = &monitorHTTP{[]string{"200"}, "GET", "/", "1.1", nil}
	}
	return made, made.take(req.monitorSettings)
}

// take fills in what is not given from what the monitor has.
func (m *monitor) take(given monitorSettings) error {
	if given.HTTP != nil && m.HTTP == nil {
		return badField("http", "Only a monitor of the type http or https has this field.")
	}
	if given.HTTP != nil {
		next := monitorHTTP{m.HTTP.Codes, cmp.Or(given.HTTP.Method, m.HTTP.Method), cmp.Or(given.HTTP.Path, m.HTTP.Path), cmp.Or(given.HTTP.Version, m.HTTP.Version), cmp.Or(given.HTTP.Host, m.HTTP.Host)}
		if given.HTTP.Codes != nil {
			next.Codes = given.HTTP.Codes
		}
		if next.Host != nil && next.Version != "1.1" {
			return badField("http", "A host needs version 1.1.")
		}
		m.HTTP = &next
	}
	m.DelayS, m.TimeoutS, m.Up, m.Down = cmp.Or(given.DelayS, m.DelayS), cmp.Or(given.TimeoutS, m.TimeoutS), cmp.Or(given.Up, m.Up), cmp.Or(given.Down, m.Down)
	return nil
}
