package spec

import (
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// plannedFields lists the keys of a section that belong to the format but that
// nothing acts on. They are refused, never accepted and ignored.
func plannedFields(section reflect.Type) []string {
	switch section {
	case reflect.TypeFor[Cluster]():
		return []string{"protect", "machineDefaults", "addons"}
	case reflect.TypeFor[Access]():
		return []string{"operators"}
	case reflect.TypeFor[Zone]():
		return []string{"cloudflare"}
	case reflect.TypeFor[API]():
		return []string{"oidc"}
	case reflect.TypeFor[Secret]():
		return []string{"age"}
	case reflect.TypeFor[Network]():
		return []string{"cni"}
	case reflect.TypeFor[Provider]():
		return []string{"hetzner", "aws", "gcp"}
	case reflect.TypeFor[Pool]():
		return []string{"proxy", "trustedCAs", "registries", "sysctls", "files"}
	}
	return nil
}

var laterFormat = regexp.MustCompile(`^atoll/v([2-9]|[1-9][0-9]+)((alpha|beta)[0-9]+)?$`)

// plannedValueFault refuses the values of existing fields that nothing acts on.
func plannedValueFault(section reflect.Type, name string, value *yaml.Node) *fault {
	if section == reflect.TypeFor[Cluster]() && name == "apiVersion" && laterFormat.MatchString(value.Value) {
		return unsupported("the newer format "+quote(value.Value), "upgrade Atoll")
	}
	return nil
}

func unsupported(what, remedy string) *fault {
	return &fault{"this version of Atoll does not support " + what, remedy}
}
