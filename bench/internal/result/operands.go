package result

// A figure is a value with its unit, and the side that it is of.
type figure struct {
	Value
	unit Unit
	side string
}

// operand finds a side's figure in a run, if it was measured.
type operand func(run *Run, side string) (figure, bool)

// own is the side's own median.
func own(key string) operand {
	return func(run *Run, side string) (figure, bool) {
		measure := run.Measure(key)
		if measure == nil || measure.Sides[side] == nil {
			return figure{}, false
		}
		return figure{measure.Sides[side].Median, measure.Unit, side}, true
	}
}

// lowest is the best figure among the chosen sides.
func lowest(of operand, chosen func(Side) bool) operand {
	return func(run *Run, _ string) (best figure, found bool) {
		for _, side := range run.Sides {
			if value, ok := of(run, side.Name); ok && chosen(side) && (!found || value.Number < best.Number) {
				best, found = value, true
			}
		}
		return best, found
	}
}

func baseline(of operand) operand { return lowest(of, func(side Side) bool { return side.Baseline }) }

func floor(role Role, key string) operand {
	return lowest(own(key), func(side Side) bool { return side.Role == role })
}

// aboveFloor is the side's median less that of the runtime with no client.
func aboveFloor(key string) operand {
	return func(run *Run, side string) (figure, bool) {
		total, measured := own(key)(run, side)
		background, hasFloor := floor(NoClient, key)(run, side)
		total.Number -= background.Number
		return total, measured && hasFloor
	}
}

func one(*Run, string) (figure, bool) { return figure{Value: Value{Number: 1}}, true }
