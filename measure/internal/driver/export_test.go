package driver

type CUDA = cuda

func (c *cuda) DeviceAttribute(id uintptr) (uintptr, error) {
	return c.get("cuDeviceGetAttribute", id, c.device)
}

func (c *cuda) FunctionAttribute(f Function, id uintptr) (uintptr, error) {
	return c.get("cuFuncGetAttribute", id, uintptr(f))
}

func HasNVML(uuid string) bool { return openNVML(uuid) != nil }
