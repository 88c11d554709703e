package jsonform

import "github.com/rangestore/rangestore/kv"

// Result is the form of a [kv.Result]. Only the outermost one has an LSN.
type Result struct {
	LSN       uint64     `json:"lsn,omitempty"`
	Succeeded bool       `json:"succeeded"`
	Results   []OpResult `json:"results"`
}

// OpResult is the form of a [kv.OpResult]. It has the fields that its kind of
// operation can fill, even when they are empty, and no others.
type OpResult struct {
	Op      string  `json:"op"`
	Items   []Item  `json:"items,omitzero"`
	More    bool    `json:"more,omitempty"`
	Deleted *uint64 `json:"deleted,omitempty"`
	*Result
}

// ResultOf returns the form of the result that txn had.
func ResultOf(txn kv.Txn, result kv.Result) Result {
	branch := txn.Else
	if result.Succeeded {
		branch = txn.Then
	}
	form := Result{LSN: result.LSN, Succeeded: result.Succeeded, Results: []OpResult{}}
	for i := range min(len(branch), len(result.Ops)) {
		form.Results = append(form.Results, opResultOf(branch[i], result.Ops[i]))
	}
	return form
}

func opResultOf(op kv.Op, result kv.OpResult) OpResult {
	form := OpResult{More: result.More}
	if op.Previous || op.Kind == kv.OpGet || op.Kind == kv.OpScan {
		form.Items = []Item{}
	}
	itemOf := ItemOf
	if op.KeysOnly {
		itemOf = KeyOf
	}
	for _, item := range result.Items {
		form.Items = append(form.Items, itemOf(item))
	}
	switch op.Kind {
	case kv.OpGet:
		form.Op = opGet
	case kv.OpScan:
		form.Op = opScan
	case kv.OpPut:
		form.Op = opPut
	case kv.OpAdd:
		form.Op = opAdd
	case kv.OpDelete, kv.OpDeleteSpan:
		form.Op, form.Deleted = opDelete, &result.Deleted
	case kv.OpTxn:
		form.Op = opTxn
		if result.Txn != nil {
			form.Result = new(ResultOf(*op.Txn, *result.Txn))
			form.LSN = 0
		}
	}
	return form
}
