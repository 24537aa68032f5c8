package spec

// MTU is what a network that Atoll creates at this provider will have.
func (p Provider) MTU() int {
	const ethernet = 1500
	if p.Local != nil {
		return p.Local.MTU
	}
	return ethernet
}
