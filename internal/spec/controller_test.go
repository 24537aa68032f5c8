package spec_test

import "testing"

func TestControllerRefusals(t *testing.T) {
	git := func(fields string) string { return base + "controller: {git: {" + fields + "}}\n" }
	runRefusals(t,
		refused("plain HTTP", git("url: 'http://a.example/b'"), "17:25: controller.git.url|neither an SSH nor an HTTPS"),
		refused("a password in the URL", git("url: 'https://a:b@a.example/b'"), "17:25: controller.git.url|holds credentials"),
		refused("no key", git("url: 'git@a.example:b'"), "17:14: controller.git|no SSH key"),
		refused("an option as a branch", git("branch: --all, url: 'https://a.example/b'"), "17:28: controller.git.branch|not the name of a branch"),
		refused("a path outside", git("path: ../c.yaml, url: 'https://a.example/b'"), "17:26: controller.git.path|not a file in the repository"),
		refused("a range upside down", edit("count: 2", "count: {min: 3, max: 2}"), "16:26: pools.workers.count.max|less than min"),
		refused("a range with nobody to scale", edit("count: 2", "count: {max: 2}")+"controller: {enabled: false}\n", "16:5: pools.workers.count|not enabled"),
		refused("a balancer that nothing uses", base+"balancers: {b: {pools: [workers]}}\n", "17:13: balancers.b.listeners|missing or empty"),
		refused("a class of two kinds", base+"services: {classes: {a: {provider: here, balancer: b}}}\n", "17:22: services.classes.a|exactly one"),
	)
}
