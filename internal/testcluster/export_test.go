package testcluster

// ControllerManagerPID is the process id of the cluster's kube-controller-manager.
func (c *Cluster) ControllerManagerPID() int { return c.controllerManager.process.PID() }
