package model

// Progress returns how far a task is through its time range, from 0 to 1.
func (t *Task) Progress() float64 {
	from := max(FirstID(t.Since), t.AppID) // no message is older than its application
	switch until := FirstID(t.Until); {
	case t.Status == TaskFinished:
		return 1
	case t.Position <= from || until <= from:
		return 0
	default:
		return min(float64(t.Position-from)/float64(until-from), 1)
	}
}

// StatusText returns the task's status in Svix's words, which have none for canceled.
func (t *Task) StatusText() string {
	return [...]string{"running", "finished", "failed", "failed"}[t.Status]
}
