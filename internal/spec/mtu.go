package spec

// MTU is that of the provider's network, or of the one that Atoll will create there.
func (p Provider) MTU() int {
	const ethernet, vxlan = 1500, 50
	if p.Local != nil {
		return p.Local.MTU
	}
	if p.Static != nil {
		return p.Static.MTU
	}
	// Most of OpenStack's networks are tunnels.
	if p.OpenStack != nil {
		return ethernet - vxlan
	}
	return ethernet
}
