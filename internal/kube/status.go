package kube

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applyv1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// statusKey names the format of the controller's status, in the ConfigMap of its name.
const statusKey = "status.v1"

// ReadStatus returns nil if no controller has written one that can be read.
func ReadStatus(ctx context.Context, client kubernetes.Interface) (status *world.ControllerStatus, err error) {
	stored, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, nodedoc.ControllerUnit, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err == nil {
		_ = json.Unmarshal([]byte(stored.Data[statusKey]), &status) // The next pass replaces it.
	}
	return status, err
}

// WriteStatus replaces the controller's status.
func WriteStatus(ctx context.Context, client kubernetes.Interface, status world.ControllerStatus) error {
	text, _ := json.Marshal(status) // Plain data always marshals.
	object := applyv1.ConfigMap(nodedoc.ControllerUnit, metav1.NamespaceSystem).WithData(map[string]string{statusKey: string(text)})
	_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return err
}
