"""What a real cluster runs beside its control plane: scheduler, kubelet, CSI driver and Argo Rollouts."""
