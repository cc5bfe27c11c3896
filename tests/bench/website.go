// The example operator on controller-runtime, as a peer for the benchmark. It needs the same four
// requests for each website, has as many workers, and caches the same objects.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const label, finalizer, applied = "example.com/website", "example.com/archive", "example.com/applied"

type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Host     string `json:"host"`
		HTML     string `json:"html"`
		Replicas int32  `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

type WebsiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Website `json:"items"`
}

func (site *Website) DeepCopyObject() runtime.Object {
	copied := *site
	site.ObjectMeta.DeepCopyInto(&copied.ObjectMeta)
	copied.Status.Conditions = slices.Clone(site.Status.Conditions)
	return &copied
}

func (list *WebsiteList) DeepCopyObject() runtime.Object {
	copied := *list
	copied.Items = nil
	for _, site := range list.Items {
		copied.Items = append(copied.Items, *site.DeepCopyObject().(*Website))
	}
	return &copied
}

func children(site *Website) (*corev1.ConfigMap, *appsv1.Deployment) {
	selector := map[string]string{label: site.Name}
	named := metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace, Labels: selector}
	page := &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"index.html": site.Spec.HTML}}
	page.APIVersion, page.Kind = "v1", "ConfigMap"
	server := &appsv1.Deployment{ObjectMeta: named}
	server.APIVersion, server.Kind = "apps/v1", "Deployment"
	server.Spec.Replicas = new(max(site.Spec.Replicas, 1))
	server.Spec.Selector = &metav1.LabelSelector{MatchLabels: selector}
	server.Spec.Template.Labels = selector
	mount := corev1.VolumeMount{Name: "html", MountPath: "/usr/share/nginx/html"}
	volume := corev1.Volume{Name: "html"}
	volume.ConfigMap = &corev1.ConfigMapVolumeSource{}
	volume.ConfigMap.Name = site.Name
	server.Spec.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{Name: "nginx", Image: "nginx:1.29", VolumeMounts: []corev1.VolumeMount{mount}}},
		Volumes:    []corev1.Volume{volume},
	}
	return page, server
}

type reconciler struct{ client.Client }

// apply sends nothing if the cached child was made from the same body.
func (r reconciler) apply(ctx context.Context, site *Website, wanted, cached client.Object) error {
	utilruntime.Must(ctrl.SetControllerReference(site, wanted, r.Scheme()))
	body, _ := json.Marshal(wanted)
	digest := fmt.Sprintf("%.10x", sha256.Sum256(body))
	if r.Get(ctx, client.ObjectKeyFromObject(wanted), cached) == nil && cached.GetAnnotations()[applied] == digest {
		return nil
	}
	wanted.SetAnnotations(map[string]string{applied: digest})
	return r.Patch(ctx, wanted, client.Apply, client.FieldOwner("website-controller"), client.ForceOwnership)
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site, cached := &Website{}, &appsv1.Deployment{}
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := site.DeepCopyObject().(*Website)
	if controllerutil.AddFinalizer(site, finalizer) {
		if err := r.Patch(ctx, site, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, err
		}
		before = site.DeepCopyObject().(*Website)
	}
	page, server := children(site)
	if err := r.apply(ctx, site, page, &corev1.ConfigMap{}); err != nil {
		return ctrl.Result{}, err
	}
	if err := r.apply(ctx, site, server, cached); err != nil {
		return ctrl.Result{}, err
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse}
	if cached.Status.ReadyReplicas >= *server.Spec.Replicas {
		ready.Status = metav1.ConditionTrue
	}
	if !meta.SetStatusCondition(&site.Status.Conditions, ready) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Patch(ctx, site, client.MergeFrom(before))
}

func main() {
	ctrl.SetLogger(zap.New())
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &Website{}, &WebsiteList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
	ours, _ := labels.Parse(label)
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}:  {Label: ours},
			&appsv1.Deployment{}: {Label: ours},
		}},
	})
	utilruntime.Must(err)
	utilruntime.Must(ctrl.NewControllerManagedBy(manager).
		For(&Website{}).Owns(&corev1.ConfigMap{}).Owns(&appsv1.Deployment{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
		Complete(reconciler{manager.GetClient()}))
	utilruntime.Must(manager.Start(ctrl.SetupSignalHandler()))
}
