package api

func (h *Handler) noticeRoutes() {}
