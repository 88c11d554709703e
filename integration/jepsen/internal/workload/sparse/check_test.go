package sparse

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

func TestCheck(t *testing.T) {
	const image = keys * valueSize
	for name, c := range map[string]struct {
		catchUps []catchUp
		want     verdict.Status
	}{
		"tail":               {[]catchUp{{From: 10, To: 900, Changes: 2, Records: 2, Bytes: 900}}, verdict.Held},
		"image after a trim": {[]catchUp{{To: 99, Changes: 1}, {From: 99, To: 900, Images: 1, Bytes: image, Horizon: 100}}, verdict.Held},
		"only images":        {[]catchUp{{From: 10, To: 900, Changes: 2, Images: 1, Bytes: image, Horizon: 11}}, verdict.Unproven},
		"no other traffic":   {[]catchUp{{From: 10, To: 12, Changes: 2, Records: 2, Bytes: 900}}, verdict.Unproven},
		"needless image":     {[]catchUp{{From: 10, To: 900, Images: 1, Bytes: image, Horizon: 10}}, verdict.Violated},
		"others' records":    {[]catchUp{{From: 10, To: 900, Changes: 2, Records: 3, Bytes: 900}}, verdict.Violated},
		"others' bytes":      {[]catchUp{{From: 10, To: 900, Changes: 2, Records: 2, Bytes: 9000}}, verdict.Violated},
		"cheap by omission":  {[]catchUp{{From: 10, To: 900, Changes: 1, Missed: 1, Records: 1, Bytes: 400}}, verdict.Violated},
	} {
		var ops []history.Op[catchUp]
		for _, data := range c.catchUps {
			ops = append(ops, history.Op[catchUp]{Call: history.Call{End: time.Second, Outcome: history.OK}, Data: data})
		}
		if f := check("sparse", ops); f.Status != c.want {
			t.Errorf("%s: want %s, got %+v", name, c.want, f)
		}
	}
}
