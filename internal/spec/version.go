package spec

import "fmt"

// String is the version without a leading v, as in 1.34.3.
func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }
