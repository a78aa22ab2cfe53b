package kvpb

// Method returns the unary call that a request stands for, or "" unless exactly
// one of its fields is set.
func (r *Request) Method() (method string) {
	for _, field := range [...]struct {
		set    bool
		method string
	}{
		{r.Get != nil, KV_Get_FullMethodName},
		{r.GetMany != nil, KV_GetMany_FullMethodName},
		{r.Commit != nil, KV_Commit_FullMethodName},
		{r.Diff != nil, KV_Diff_FullMethodName},
		{r.Revert != nil, KV_Revert_FullMethodName},
		{r.Lock != nil, KV_Lock_FullMethodName},
		{r.Unlock != nil, KV_Unlock_FullMethodName},
		{r.Locks != nil, KV_Locks_FullMethodName},
		{r.Scan != nil, KV_Scan_FullMethodName},
		{r.History != nil, KV_History_FullMethodName},
		{r.Put != nil, KV_Put_FullMethodName},
		{r.Delete != nil, KV_Delete_FullMethodName},
		{r.Increment != nil, KV_Increment_FullMethodName},
		{r.Import != nil, KV_Import_FullMethodName},
		{r.Now != nil, KV_Now_FullMethodName},
	} {
		if field.set && method != "" {
			return ""
		} else if field.set {
			method = field.method
		}
	}
	return method
}

// Reads reports whether the request reads keys.
func (r *Request) Reads() bool {
	return r.Get != nil || r.GetMany != nil || r.Scan != nil || r.History != nil || r.Diff != nil || r.Locks != nil
}
