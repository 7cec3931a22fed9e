# For a tag such as v1.2.3 or v1.3.0rc1, publishes the image under that version. The newest final release of a major
# version also gets the moving names: the tag v1 and the image's 1. Versions 0.x count as 1, which every example uses.
# The repository variable REGISTRY holds the host of GitHub's container registry.
name: Release
on:
  push: {tags: ["v[0-9]+.[0-9]+.[0-9]+*"]}
permissions: {}
concurrency: release-${{ github.ref }}
env:
  REGISTRY: ${{ vars.REGISTRY }}
jobs:
  image:
    strategy:
      matrix:
        include: [{arch: amd64, runner: ubuntu-latest}, {arch: arm64, runner: ubuntu-24.04-arm}]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - name: Build the image, and try it
        run: |
          docker build --tag evalveto --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          test "$(docker run --rm --entrypoint evalveto evalveto --version)" = "evalveto, version ${GITHUB_REF_NAME#v}"
          docker run --rm --entrypoint evalveto evalveto demo
      - name: Publish it
        env:
          ARCH: ${{ matrix.arch }}
          TOKEN: ${{ github.token }}
        run: |
          image=${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag evalveto "$image"
          docker push "$image"
  names:
    needs: image
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # for the other tags
          persist-credentials: true # to push the moving tag
          # GitHub's own token may be refused a tag whose workflows differ from those of the branches.
          token: ${{ secrets.RELEASE_TOKEN || github.token }}
      - name: Join the images, and move the names
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$image:$version" "$image:$version"-{amd64,arm64}
          major=${version%%.*} family=${version%%.*}
          if ((major <= 1)); then major=1 family='[01]'; fi
          newest=$(git tag --list --sort=version:refname | grep -Ex "v$family\.[0-9]+\.[0-9]+" | tail -n 1)
          if [[ $newest == "$GITHUB_REF_NAME" ]]; then
            docker buildx imagetools create --tag "$image:$major" "$image:$version"
            git push --force origin "HEAD:refs/tags/v$major"
          fi
