package controller

import "time"

const (
	// idleGap is the least time between two surveys of a cluster that is well.
	idleGap = 5 * time.Minute
	// hourlyRequests is what those surveys may cost at all clouds together. A large cluster is surveyed less often.
	hourlyRequests = 500
	firstRetry     = 5 * time.Second
	// confirmAfter is when work is followed by a survey.
	confirmAfter = 30 * time.Second
)

// pace says when to survey. Its zero value says now.
type pace struct {
	next time.Time
	// retry doubles while passes fail or are held.
	retry time.Duration
	// cost is the last survey's, in requests.
	cost int64
}

func (p *pace) due() bool { return !time.Now().Before(p.next) }

func (p *pace) passed(surveyed, troubled, stepped bool) {
	gap := max(idleGap, time.Duration(p.cost)*time.Hour/hourlyRequests)
	switch {
	case troubled && (surveyed || p.retry == 0):
		p.retry = min(max(firstRetry, 2*p.retry), gap)
		gap = p.retry
	case !troubled && surveyed:
		p.retry = 0
	}
	if stepped && !troubled {
		gap = confirmAfter
	}
	if next := time.Now().Add(gap); surveyed || next.Before(p.next) {
		p.next = next
	}
}
