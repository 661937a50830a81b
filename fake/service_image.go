package fake

import (
	"context"
	"maps"
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// imageSize is that of every image. CRI clients refuse one with no size.
const imageSize = 50 << 20

// imageService is as much of CRI's ImageService as clients need before they will
// talk to a runtime. The node's images are those of its containers.
type imageService struct {
	runtimeapi.UnimplementedImageServiceServer
	*service
}

func (s imageService) ImageFsInfo(ctx context.Context, _ *runtimeapi.ImageFsInfoRequest) (*runtimeapi.ImageFsInfoResponse, error) {
	return serve(s.handling(ctx), s.runtime, request{call: "ImageFsInfo"}, func() (*runtimeapi.ImageFsInfoResponse, error) {
		return &runtimeapi.ImageFsInfoResponse{}, nil
	})
}

func (s imageService) ListImages(ctx context.Context, req *runtimeapi.ListImagesRequest) (*runtimeapi.ListImagesResponse, error) {
	return serve(s.handling(ctx), s.runtime, request{call: "ListImages"}, func() (*runtimeapi.ListImagesResponse, error) {
		return &runtimeapi.ListImagesResponse{Images: s.runtime.images(req.GetFilter().GetImage().GetImage())}, nil
	})
}

// ImageStatus answers with no image for one that the node lacks, as CRI asks.
func (s imageService) ImageStatus(ctx context.Context, req *runtimeapi.ImageStatusRequest) (*runtimeapi.ImageStatusResponse, error) {
	return serve(s.handling(ctx), s.runtime, request{call: "ImageStatus"}, func() (*runtimeapi.ImageStatusResponse, error) {
		response := &runtimeapi.ImageStatusResponse{}
		name := req.GetImage().GetImage()
		if images := s.runtime.images(name); name != "" && len(images) > 0 {
			response.Image = images[0]
		}
		return response, nil
	})
}

// images returns those with that tag, digest or id, or all for an empty name.
func (r *Runtime) images(name string) []*runtimeapi.Image {
	byTag := map[string]*runtimeapi.Image{}
	for _, c := range r.containers {
		tag := c.config.GetImage().GetImage()
		if slices.Contains([]string{"", tag, c.imageRef, c.imageID}, name) {
			byTag[tag] = &runtimeapi.Image{Id: c.imageID, RepoTags: []string{tag}, RepoDigests: []string{c.imageRef}, Size: imageSize}
		}
	}
	var images []*runtimeapi.Image
	for _, tag := range slices.Sorted(maps.Keys(byTag)) {
		images = append(images, byTag[tag])
	}
	return images
}
