package api

import (
	"context"
	"slices"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) ListCatalogue(ctx context.Context, req wire.ListCatalogueRequestObject) (wire.ListCatalogueResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	infos, err := s.service.Catalogue(callerOf(ctx), req.Params.Group)
	if err != nil {
		return nil, err
	}
	if paging.Cursor != "" {
		last := slices.IndexFunc(infos, func(info params.Info) bool { return info.Name == paging.Cursor })
		if last < 0 {
			return nil, rack.Errorf(rack.CodeBadRequest, "cursor is not a next_cursor of this list")
		}
		infos = infos[last+1:]
	}
	var next string
	if paging.Limit > 0 && len(infos) > paging.Limit {
		infos, next = infos[:paging.Limit], infos[paging.Limit-1].Name
	}
	return wire.ListCatalogue200JSONResponse{Items: each(infos, paramInfoOf), NextCursor: next}, nil
}

func (s *server) GetParamInfo(ctx context.Context, req wire.GetParamInfoRequestObject) (wire.GetParamInfoResponseObject, error) {
	info, err := s.service.Describe(callerOf(ctx), req.Param)
	if err != nil {
		return nil, err
	}
	return wire.GetParamInfo200JSONResponse(paramInfoOf(info)), nil
}

func (s *server) ListFleetValues(ctx context.Context, req wire.ListFleetValuesRequestObject) (wire.ListFleetValuesResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	info, err := s.service.Describe(callerOf(ctx), req.Param)
	if err != nil {
		return nil, err
	}
	filter := service.RackFilter{Param: info.Name, Value: req.Params.Value, Default: req.Params.Default}
	page, err := s.service.Racks(ctx, callerOf(ctx), filter, paging)
	if err != nil {
		return nil, err
	}
	values := each(page.Items, func(r rack.Rack) wire.FleetValue {
		if !r.Manages(info.Name) {
			return wire.FleetValue{Rack: r.Name, Unmanaged: true}
		}
		value, stored := service.ValueOf(r.Settings, info.Name)
		return wire.FleetValue{Rack: r.Name, Value: value, Stored: stored}
	})
	return wire.ListFleetValues200JSONResponse{Items: values, NextCursor: page.NextCursor}, nil
}

func paramInfoOf(info params.Info) wire.ParamInfo {
	shown := wire.ParamInfo{
		Name: info.Name, Type: info.Type, Default: info.Default, DefaultFrom: info.DefaultFrom, Groups: texts(info.Groups),
		Clearable: info.Clearable, Min: info.Min, Max: info.Max, Choices: texts(info.Choices),
		Fixed: info.Fixed, OneWay: info.OneWay, Description: info.Description,
	}
	if info.MinVersion != nil {
		shown.MinVersion = info.MinVersion.String()
	}
	return shown
}
