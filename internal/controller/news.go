package controller

import (
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// siteGap keeps Nodes that flap from using up a cloud's budget.
const siteGap = 10 * time.Second

// news is what watches have told, and the leader has not yet acted on. It is safe for concurrent use.
type news struct {
	wake chan struct{}

	mu           sync.Mutex
	told, survey bool
	stale        map[world.Subject]bool
	siteRead     time.Time
}

func (n *news) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *news) tell(stale ...world.Subject) {
	n.change(func() {
		if n.told = true; n.stale == nil {
			n.stale = map[world.Subject]bool{}
		}
		for _, subject := range stale {
			n.stale[subject] = true
		}
	})
}

func (n *news) askForSurvey() { n.change(func() { n.survey = true }) }

func (n *news) wantsSurvey() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.survey
}

// clear is for the start of a survey, which reads all that is stale.
func (n *news) clear() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.survey, n.stale = false, nil
}

func (n *news) any() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.told || (len(n.stale) > 0 && time.Since(n.siteRead) >= siteGap)
}

// take leaves the sites for later if one has just been read.
func (n *news) take() (told bool, stale []world.Subject) {
	n.mu.Lock()
	defer n.mu.Unlock()
	sitesDue := time.Since(n.siteRead) >= siteGap
	for subject := range n.stale {
		if subject.Kind == world.OfSite && !sitesDue {
			continue
		} else if subject.Kind == world.OfSite {
			n.siteRead = time.Now()
		}
		stale = append(stale, subject)
		delete(n.stale, subject)
	}
	told, n.told = n.told, false
	return told, stale
}
