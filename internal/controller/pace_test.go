package controller

import (
	"testing"
	"time"
)

func TestSurveysStayWithinTheirBudgetAlsoWhilePassesFail(t *testing.T) {
	for _, cost := range []int64{1, 50, 400} {
		for _, troubled := range []bool{false, true} {
			p := pace{cost: cost}
			for range 12 {
				p.passed(true, troubled, false)
			}
			if hourly := float64(cost) / time.Until(p.next).Hours(); hourly > 600 {
				t.Errorf("surveys of %d requests take %.0f an hour (troubled: %t)", cost, hourly, troubled)
			}
		}
	}
}
