package main

import (
	"fmt"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
)

type groupForm struct {
	Group string `json:"group"`
	jsonform.Span
	InitialRanges int    `json:"initial_ranges"`
	Standby       bool   `json:"standby"`
	SplitSize     int64  `json:"split_size"`
	Planner       string `json:"planner"`
}

type groupListForm struct {
	groupForm
	Instances int `json:"instance_count"`
	Ranges    int `json:"range_count"`
	Served    int `json:"served_count"`
}

type groupShowForm struct {
	groupForm
	Instances []instanceForm  `json:"instances"`
	Ranges    []placementForm `json:"ranges"`
}

type instanceForm struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Leaving bool   `json:"leaving"`
	Serves  int    `json:"served_count"`
}

type placementForm struct {
	jsonform.Span
	Owner   string `json:"owner"`
	Next    string `json:"next"`
	Standby string `json:"standby"`
	Fence   string `json:"fence,omitempty"`
}

type holderForm struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	jsonform.Span
	Fence string `json:"fence"`
}

func groupFormOf(g owner.Description) groupForm {
	return groupForm{g.Group, jsonform.SpanOf(g.Span), g.Ranges, g.Standby, g.SplitSize, g.Planner}
}

func groupShowFormOf(g owner.Description) groupShowForm {
	form := groupShowForm{groupFormOf(g), []instanceForm{}, []placementForm{}}
	for _, m := range g.Members {
		form.Instances = append(form.Instances, instanceForm(m))
	}
	for _, p := range g.Placements {
		form.Ranges = append(form.Ranges, placementForm{jsonform.SpanOf(p.Span), p.Owner, p.Next, p.Standby, fenceText(p)})
	}
	return form
}

func groupRows(groups ...owner.Description) [][]string {
	rows := [][]string{{"GROUP", "START", "END", "INSTANCES", "RANGES", "SERVED", "PLANNER"}}
	for _, g := range groups {
		rows = append(rows, []string{
			shown(g.Group), shown(g.Span.Start), shownEnd(g.Span),
			fmt.Sprint(len(g.Members)), fmt.Sprint(len(g.Placements)), fmt.Sprint(served(g)), orDash(g.Planner),
		})
	}
	return rows
}

func instanceRows(g owner.Description) [][]string {
	rows := [][]string{{"INSTANCE", "ADDRESS", "SERVES", "LEAVING"}}
	for _, m := range g.Members {
		rows = append(rows, []string{shown(m.Name), orDash(m.Address), fmt.Sprint(m.Serves), yesOrNo(m.Leaving)})
	}
	return rows
}

func placementRows(g owner.Description) [][]string {
	rows := [][]string{{"START", "END", "OWNER", "FENCE", "NEXT", "STANDBY"}}
	for _, p := range g.Placements {
		rows = append(rows, []string{
			shown(p.Span.Start), shownEnd(p.Span), orDash(p.Owner), orDash(fenceText(p)), orDash(p.Next), orDash(p.Standby),
		})
	}
	return rows
}

func served(g owner.Description) (ranges int) {
	for _, m := range g.Members {
		ranges += m.Serves
	}
	return ranges
}

func fenceText(p owner.Placement) string {
	if p.Fence == (kv.Fence{}) {
		return ""
	}
	return p.Fence.String()
}
