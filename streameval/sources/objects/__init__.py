"""Objects in S3, Google Cloud Storage and Azure Blob Storage, read as files are."""

from streameval.sources.objects.finished import ObjectList
from streameval.sources.objects.followed import FollowedPrefix
from streameval.sources.objects.pattern import ObjectPattern

__all__ = ["FollowedPrefix", "ObjectList", "ObjectPattern"]
