package spec

// MTU is that of the provider's network, or of the one that Atoll will create there.
func (p Provider) MTU() int {
	const ethernet = 1500
	if p.Local != nil {
		return p.Local.MTU
	}
	if p.Static != nil {
		return p.Static.MTU
	}
	return ethernet
}
