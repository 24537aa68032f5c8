package render

// SSHAccess is what a new machine needs to be reached, and to be recognised.
type SSHAccess struct {
	// UserCA signs the logins that the machine accepts.
	UserCA string
	// HostKey is a throwaway: user data is no secret, so it is replaced before any is sent.
	// It is empty if the cloud publishes the keys that the machine makes.
	HostKey, HostPublicKey string
}

type cloudConfig struct {
	Users       []string `json:"users"`
	DisableRoot bool     `json:"disable_root"`
	SSHKeys     struct {
		Private string `json:"ed25519_private"`
		Public  string `json:"ed25519_public"`
	} `json:"ssh_keys,omitzero"`
	WriteFiles []cloudFile `json:"write_files"`
}

type cloudFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

const (
	userCAPath = "/etc/ssh/atoll_user_ca.pub"
	sshdConfig = "TrustedUserCAKeys " + userCAPath + "\nPermitRootLogin prohibit-password\nPasswordAuthentication no\n"
)

// UserData is the cloud-config of a new machine. It only opens SSH; the rest
// arrives that way, the same on every cloud.
func UserData(access SSHAccess) []byte {
	config := cloudConfig{Users: []string{}, WriteFiles: []cloudFile{
		{Path: userCAPath, Content: access.UserCA},
		// sshd takes the first value that it reads, hence the low number.
		{Path: "/etc/ssh/sshd_config.d/00-atoll.conf", Content: sshdConfig},
	}}
	config.SSHKeys.Private, config.SSHKeys.Public = access.HostKey, access.HostPublicKey
	return []byte("#cloud-config\n" + toJSON(config))
}
