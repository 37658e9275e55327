package api

// Status returns the status with which the API answers a use case's error.
func Status(err error) int {
	status, _ := classify(err)
	return status
}
